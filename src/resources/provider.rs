//! The provider block.

use std::sync::LazyLock;

use async_trait::async_trait;

use super::common::tags_all_of;
use super::names::Names;
use super::reader::{Reader, read};
use super::{cluster, credentials, group, health, pool};
use crate::checks;
use crate::lifecycle::Context;
use crate::plugin::{Attribute, Block, DataSource, Diagnostics, Outcome, Provider, Resource, Type, Value};
use crate::spec::duration::Duration;
use crate::spec::fault::{Draft, Faults, Gaps};
use crate::spec::provider::{AssumeRole, ProviderSpec, Service};
use crate::spec::tags::Tags;

pub static SCHEMA: LazyLock<Block> = LazyLock::new(|| {
    use Attribute as A;
    let assume_role = [
        A::optional("role_arn", Type::String, "The role. Without it the block does nothing."),
        A::optional("session_name", Type::String, "The name that CloudTrail shows.").default(AssumeRole::SESSION_NAME),
        A::optional("external_id", Type::String, "The external id that the role's trust policy asks for."),
        A::optional(
            "duration",
            Type::String,
            "How long each set of credentials lasts, from 15m to 12h. They are renewed.",
        )
        .default("1h"),
        A::optional("policy", Type::String, "A policy, in JSON, that narrows the session's permissions."),
        A::optional("policy_arns", Type::Set, "Managed policies that narrow the session's permissions."),
        A::optional("tags", Type::Map, "Session tags."),
    ];
    let endpoints = Service::ALL.map(|Service { name, variable }| {
        A::optional(name, Type::String, format!("Wins over `AWS_ENDPOINT_URL_{variable}` and `AWS_ENDPOINT_URL`."))
    });
    let proxy = A::optional(
        "proxy_url",
        Type::String,
        "An `http://` or `socks5://` proxy, for API servers that the runner cannot reach directly.",
    );
    let attributes = [
        A::required("region", Type::String, "The AWS region. The partition follows from it."),
        A::optional(
            "profile",
            Type::String,
            "A profile in the shared AWS files. It wins over keys in the environment.",
        ),
        A::optional(
            "shared_config_files",
            Type::List,
            "Read in place of `~/.aws/config`, as Terraform Cloud's tagged credentials need. Their profile wins over keys in the environment.",
        ),
        A::optional("allowed_account_ids", Type::Set, "The provider refuses to work in any other account."),
        A::optional(
            "use_fips_endpoint",
            Type::Bool,
            "Use FIPS endpoints for the services that have no custom endpoint.",
        ),
        A::optional("max_retries", Type::Number, "How often a throttled or failed AWS request is made again.")
            .default(25),
        A::optional("default_tags", Type::Map, "Tags on everything that the provider makes. A resource's own win."),
    ];
    Block::new("Kubernetes nodes on AWS. Credentials come from the AWS SDK's usual chain.", attributes)
        .settings("assume_role", Block::new("A role to take, with the credentials found.", assume_role))
        .settings(
            "endpoints",
            Block::new(
                "Custom endpoints of AWS services. Credentials from a web identity or a profile's role heed only \
                 `AWS_ENDPOINT_URL_STS`.",
                endpoints,
            ),
        )
        .settings("kubernetes", Block::new("How API servers are reached.", [proxy]))
});

pub fn parse(config: &Value) -> (Draft<ProviderSpec>, Faults) {
    let (draft, mut faults) = read(&SCHEMA, config, |root| ProviderSpec {
        region: root.at("region").parse().unwrap_or_default(),
        profile: root.at("profile").text().map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned),
        shared_config_files: root
            .at("shared_config_files")
            .elements()
            .iter()
            .filter_map(|path| Some(path.text()?.into()))
            .collect(),
        assume_role: assume_role(&root.at("assume_role")),
        allowed_account_ids: root.at("allowed_account_ids").each(),
        use_fips_endpoint: root.at("use_fips_endpoint").flag(),
        max_retries: root.at("max_retries").integer(0..=100).unwrap_or_default().unsigned_abs(),
        default_tags: root.at("default_tags").tags(),
        endpoints: Service::ALL
            .iter()
            .filter_map(|service| Some((service.name, root.at("endpoints").at(service.name).optional()?)))
            .collect(),
        proxy_url: root.at("kubernetes").at("proxy_url").optional(),
    });
    let Draft { spec, gaps } = &draft;
    checks::cluster::tags(&spec.default_tags, "default_tags", &mut faults);
    if let Some(role) = spec.assume_role.as_ref().filter(|_| gaps.settled(&["region"])) {
        checks::arns::in_partition(&spec.region, "assume_role.role_arn", [&*role.role_arn], &mut faults);
        checks::arns::in_partition(
            &spec.region,
            "assume_role.policy_arns",
            role.policy_arns.iter().map(|arn| &**arn),
            &mut faults,
        );
    }
    (draft, faults)
}

fn assume_role(block: &Reader) -> Option<AssumeRole> {
    let duration = block.at("duration").parse::<Duration>();
    if duration.is_some_and(|duration| !(900..=43_200).contains(&duration.seconds)) {
        block.at("duration").refuse("STS takes a duration from 15m to 12h.");
    }
    let role_arn = block.at("role_arn").optional();
    let role = AssumeRole {
        role_arn: role_arn.clone().unwrap_or_default(),
        session_name: block.at("session_name").parse().unwrap_or_default(),
        external_id: block.at("external_id").optional(),
        duration: duration.unwrap_or_default(),
        policy: block.at("policy").optional(),
        policy_arns: block.at("policy_arns").each(),
        tags: block.at("tags").tags(),
    };
    role_arn.map(|_| role)
}

/// A configured provider. In a plan, its block may depend on resources that do not exist yet.
pub struct Session {
    context: Option<Context>,
    default_tags: Option<Tags>,
    pub names: Names,
}

impl Session {
    /// `None` while the provider block is not known.
    pub fn connected(&self) -> Option<&Context> {
        self.context.as_ref()
    }

    pub fn context(&self) -> Outcome<&Context> {
        self.connected().ok_or_else(|| {
            let detail = "The provider block depends on a value that is known only after apply. Apply what it \
                          depends on first, with -target.";
            Diagnostics::error("Provider configuration not known", detail)
        })
    }

    /// For an import: moves the tags that an object has to `tags_all`, and leaves in `tags` those that are no default.
    pub fn part_tags(&self, state: &mut Value) {
        state.set(
            "tags_all",
            Some(state.get("tags").clone()).filter(|tags| !tags.is_null()).unwrap_or(Value::Map([].into())),
        );
        let mut own = tags_all_of(state);
        own.retain(|key, value| self.default_tags.as_ref().and_then(|defaults| defaults.get(key)) != Some(value));
        state.set("tags", Some(Value::map(own)).filter(|tags| !tags.is_empty()));
    }

    /// A resource's tags with the defaults, if both are known.
    pub fn tags_all(&self, tags: &Tags, gaps: &Gaps) -> Option<Tags> {
        let defaults = self.default_tags.clone().filter(|_| gaps.settled(&["tags"]))?;
        Some(defaults.into_iter().chain(tags.clone()).collect())
    }
}

pub struct Kcluster;

#[async_trait]
impl Provider for Kcluster {
    type Session = Session;

    fn schema(&self) -> &Block {
        &SCHEMA
    }

    fn resources(&self) -> Vec<Box<dyn Resource<Session>>> {
        vec![Box::new(cluster::ClusterResource), Box::new(group::GroupResource), Box::new(pool::PoolResource)]
    }

    fn data_sources(&self) -> Vec<Box<dyn DataSource<Session>>> {
        vec![Box::new(cluster::ClusterDataSource), Box::new(health::Health)]
    }

    fn ephemeral_resources(&self) -> Vec<Box<dyn DataSource<Session>>> {
        vec![Box::new(credentials::Credentials)]
    }

    fn validate(&self, config: &Value) -> Diagnostics {
        parse(config).1.into()
    }

    fn forget_reads(&self, session: &Session) {
        session.connected().inspect(|context| context.forget_reads());
    }

    async fn configure(&self, config: &Value) -> Outcome<Session> {
        let (Draft { spec, gaps }, faults) = parse(config);
        if faults.has_errors() {
            return Err(faults.into());
        }
        let context = if gaps.settled_but_for(&["default_tags"]) { Some(Context::connect(&spec).await?) } else { None };
        Ok(Session {
            context,
            default_tags: gaps.settled(&["default_tags"]).then_some(spec.default_tags),
            names: Names::default(),
        })
    }
}
