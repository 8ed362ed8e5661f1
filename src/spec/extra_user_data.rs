//! Settings that the user gives in an operating system's own format.

use std::str::FromStr;

use serde_json::Value;

use super::image::Os;
use super::script::MAX_USER_DATA_BYTES;
use super::text::unix_text;
use super::{Invalid, syntax};

/// Parsed where that is safe, so that layout and comments carry no meaning.
#[derive(Clone, Debug, PartialEq)]
pub enum ExtraUserData {
    /// The `spec` of a nodeadm NodeConfig.
    NodeConfig(Value),
    Bottlerocket(toml::Table),
    /// As written: cloud-init's YAML reads some scalars, such as 0644, in its own way.
    CloudConfig(String),
}

impl ExtraUserData {
    pub fn os(&self) -> Os {
        match self {
            Self::NodeConfig(_) => Os::Al2023,
            Self::Bottlerocket(_) => Os::Bottlerocket,
            Self::CloudConfig(_) => Os::Ubuntu,
        }
    }
}

impl FromStr for ExtraUserData {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        require!(
            text.len() <= 4 * MAX_USER_DATA_BYTES,
            "This has {} bytes, and all of a node's user data may have {MAX_USER_DATA_BYTES}. Shorten it.",
            text.len()
        );
        let text = unix_text(text);
        require!(!text.trim_start().starts_with("#!"), "This is a script. Give it as pre_join_script.");
        if text.trim_start().starts_with("#cloud-config") {
            return cloud_config(text.trim_start());
        }
        if pattern!(r#"(?m)^\s*(\[\[?\s*"?settings|settings\s*[.=])"#).is_match(&text) {
            return bottlerocket(&text);
        }
        require!(
            text.contains("NodeConfig") && !text.contains("MIME-Version:"),
            "This is not one NodeConfig in YAML (for al2023), [settings.…] tables in TOML (for bottlerocket), or YAML \
             that begins with #cloud-config (for ubuntu). Give one of those, with no MIME framing."
        );
        node_config(&text)
    }
}

fn cloud_config(text: &str) -> Result<ExtraUserData, Invalid> {
    require!(syntax::yaml(text)?.is_object(), "A cloud-config must be a mapping, such as packages: [jq].");
    Ok(ExtraUserData::CloudConfig(text.to_owned()))
}

fn bottlerocket(text: &str) -> Result<ExtraUserData, Invalid> {
    let table = syntax::toml(text)?;
    require!(
        table.len() == 1 && table.get("settings").is_some_and(toml::Value::is_table),
        "Bottlerocket reads only tables under [settings]. Move or remove the rest."
    );
    Ok(ExtraUserData::Bottlerocket(table))
}

fn node_config(text: &str) -> Result<ExtraUserData, Invalid> {
    const SECTIONS: [&str; 5] = ["cluster", "containerd", "featureGates", "instance", "kubelet"];
    let mut document = syntax::yaml(text)?;
    require!(
        document["apiVersion"] == "node.eks.aws/v1alpha1"
            && document["kind"] == "NodeConfig"
            && document["spec"].is_object(),
        "A NodeConfig needs apiVersion: node.eks.aws/v1alpha1, kind: NodeConfig, and a spec."
    );
    let spec = document["spec"].take();
    for (section, settings) in spec.as_object().into_iter().flatten() {
        require!(
            SECTIONS.contains(&section.as_str()) && settings.is_object(),
            "nodeadm cannot read {} in a NodeConfig's spec. Its sections, each a mapping, are: {}.",
            super::quoted(section),
            SECTIONS.join(", ")
        );
    }
    let flags = &spec["kubelet"]["flags"];
    require!(
        flags.is_null() || flags.as_array().is_some_and(|flags| flags.iter().all(Value::is_string)),
        "spec.kubelet.flags must be a list of strings."
    );
    check_sections(&spec)?;
    Ok(ExtraUserData::NodeConfig(spec))
}

/// nodeadm drops a key that it does not know, and stops at a value of the wrong type.
fn check_sections(spec: &Value) -> Result<(), Invalid> {
    type Key = (&'static str, &'static str, fn(&Value) -> bool, &'static str);
    const KEYS: [Key; 8] = [
        ("kubelet", "config", Value::is_object, "a mapping"),
        (
            "kubelet",
            "flags",
            |flags| flags[0].as_str().is_none_or(|first| first.trim_start().starts_with('-')),
            "flags with their dashes",
        ),
        ("kubelet", "maxPodsExpression", Value::is_string, "a string"),
        (
            "containerd",
            "config",
            |text| text.as_str().is_some_and(|text| text.parse::<toml::Table>().is_ok()),
            "a string of TOML",
        ),
        ("containerd", "baseRuntimeSpec", Value::is_object, "a mapping"),
        (
            "instance",
            "localStorage",
            |storage| {
                storage.is_object()
                    && storage
                        .get("strategy")
                        .is_none_or(|name| ["RAID0", "RAID10", "Mount"].iter().any(|known| name == known))
            },
            "a mapping whose strategy is RAID0, RAID10 or Mount",
        ),
        ("instance", "network", Value::is_object, "a mapping"),
        ("instance", "environment", Value::is_object, "a mapping"),
    ];
    for section in ["kubelet", "containerd", "instance"] {
        let known = || KEYS.iter().filter(|key| key.0 == section);
        for (name, value) in spec[section].as_object().into_iter().flatten() {
            let names = || known().map(|key| key.1).collect::<Vec<_>>().join(", ");
            let (.., fits, form) = known()
                .find(|key| key.1 == name)
                .ok_or_else(|| invalid!("spec.{section} has no {}. It takes: {}.", super::quoted(name), names()))?;
            require!(value.is_null() || fits(value), "spec.{section}.{name} must be {form}.");
        }
    }
    require!(
        spec["featureGates"].as_object().into_iter().flatten().all(|(_, on)| on.is_boolean()),
        "Each of spec.featureGates must be true or false, without quotes."
    );
    let config = &spec["kubelet"]["config"];
    let mut soft = config["evictionSoft"].as_object().into_iter().flatten();
    require!(
        soft.all(|(signal, _)| config["evictionSoftGracePeriod"].get(signal).is_some()),
        "The kubelet needs an evictionSoftGracePeriod for each signal in evictionSoft. Add them."
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const HEAD: &str = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\n";

    #[test]
    fn layout_carries_no_meaning() {
        let parse = |text: &str| text.parse::<ExtraUserData>().unwrap();
        assert_eq!(
            parse(&format!("---\n{HEAD}spec:\r\n  kubelet:  # why\r\n    flags: ['--v=2']\r\n")),
            parse(&format!("{HEAD}spec: {{kubelet: {{flags: [--v=2]}}}}"))
        );
        assert_eq!(parse("[settings.kernel]\nlockdown = 'none'"), parse("settings.kernel.lockdown = \"none\""));
    }

    #[test]
    fn what_no_node_could_read_is_refused() {
        let deep = format!("{HEAD}spec: {}", "[".repeat(50_000));
        let misspelt = format!("{HEAD}spec: {{kublet: {{}}}}");
        for text in [
            "#!/bin/sh",
            "#cloud-config\n- runcmd",
            "[settings",
            "[settings]\n[other]",
            "NodeConfig",
            HEAD,
            &deep,
            &misspelt,
        ] {
            assert!(text.parse::<ExtraUserData>().is_err(), "{text}");
        }
    }
}
