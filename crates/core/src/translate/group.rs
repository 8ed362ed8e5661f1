//! A group's settings, from its launch template and its Auto Scaling group.

use serde_json::{Value, json};

use super::{merge, set_volumes, take_accelerator, user_data, user_tags};
use crate::render::launch_template::LaunchTemplate;
use crate::render::names::{self, mark};
use crate::render::node_group::{CapacityType, NodeGroup};
use crate::render::scaling_group::{REPAIR_OFF, ScalingGroup};
use crate::spec::cluster_ref::ClusterRef;
use crate::spec::duration::Duration;

/// All is spelled out, and the image is its id.
pub fn settings(cluster: &ClusterRef, name: &str, template: &LaunchTemplate, group: &ScalingGroup) -> Value {
    let mut tags = user_tags(&template.tags);
    tags.retain(|key, value| key != "Name" || *value != format!("{}-{name}", cluster.name));
    let efa_group = template.efa.as_ref().map(|efa| &efa.security_group);
    let security_groups = template.security_groups.difference(&cluster.security_group_ids);
    let security_groups = security_groups.filter(|id| efa_group.is_none_or(|own| **own != ***id));
    let spot = group.mix.as_ref().and_then(|mix| mix.spot.as_ref()).map(|spot| {
        json!({
            "max_price": spot.max_price.map(|price| price.to_string()),
            "on_demand_base": spot.on_demand_base,
            "on_demand_percent": spot.on_demand_percent,
            "allocation_strategy": spot.allocation_strategy,
        })
    });
    let lifetime = Duration { seconds: group.max_instance_lifetime.unsigned_abs().into() };
    let reservations = group.reservations.iter().chain(&template.reservation).map(String::as_str);
    let blocks = group.tags.group_only.get(mark::CAPACITY_BLOCKS).into_iter().flat_map(|ids| ids.split(' '));
    let own_name = name.parse().ok().map(|name| names::of_group(&cluster.scope.region, &cluster.name, &name));
    let is_own = template.placement_group.as_deref().is_some_and(|found| Some(found) == own_name.as_deref());
    let (resource_groups, reservations): (Vec<_>, Vec<_>) =
        reservations.chain(blocks).chain(template.capacity_block.as_deref()).partition(|name| name.starts_with("arn:"));
    let repair = group.tags.all().remove(mark::REPAIR).map(|tag| match tag.as_str() {
        REPAIR_OFF => json!({ "enabled": false }),
        amount => json!({ "max_unhealthy": amount }),
    });
    let warm_pool = group.warm_pool.map(|pool| {
        let min_size = Some(pool.min_size).filter(|size| *size > 0);
        json!({ "min_size": min_size, "max_size": pool.max_size, "state": pool.state.as_str() })
    });
    let mut settings = json!({
        "accelerator": { "taint": false },
        "instance_types": group.mix.as_ref().map_or(template.instance_type.as_slice(), |mix| &mix.instance_types),
        "min_size": group.size.min,
        "max_size": group.size.max,
        "desired_size": group.size.desired,
        "termination_grace_period": Duration { seconds: group.hook_timeout.unsigned_abs().into() }.to_string(),
        "spot": spot,
        "warm_pool": warm_pool,
        "subnets": group.subnets,
        "target_group_arns": group.target_groups,
        "max_instance_lifetime": (lifetime.seconds > 0).then(|| lifetime.to_string()),
        "capacity_reservation": { "ids": reservations, "resource_group_arn": resource_groups.first() },
        "image": template.image,
        "efa": template.efa.is_some(),
        "placement_group": template.placement_group.as_ref().filter(|_| !is_own),
        "create_placement_group": is_own,
        "instance_profile": template.instance_profile,
        "security_group_ids": Vec::from_iter(security_groups),
        "public_ip": template.public_ip,
        "repair": repair,
        "tags": tags,
    });
    merge(&mut settings, template.options.settings());
    merge(&mut settings, user_data::of_group(&template.user_data, &cluster.info));
    set_volumes(&mut settings, &template.disks);
    take_accelerator(&mut settings);
    settings
}

/// For a managed group: puts what its node group says in the place of what EKS's Auto Scaling group did.
pub fn make_managed(settings: &mut Value, group: &NodeGroup) {
    let (fixed, at_once) = (&group.fixed, group.update.max_unavailable.to_string());
    let rolling = match group.update.is_minimal {
        true => json!({ "max_surge": "0", "max_unavailable": at_once }),
        false => json!({ "max_surge": at_once }),
    };
    let replaced = [
        ("managed", json!({})),
        ("spot", json!((fixed.capacity_type == CapacityType::Spot).then(|| json!({})))),
        ("subnets", json!(fixed.subnets)),
        ("instance_profile", json!(fixed.instance_profile)),
        ("min_size", json!(group.size.min)),
        ("max_size", json!(group.size.max)),
        ("rolling_update", rolling),
        ("repair", json!({ "enabled": group.repair.enabled, "max_unhealthy": group.repair.max_unhealthy.to_string() })),
        ("termination_grace_period", Value::Null),
        ("max_instance_lifetime", Value::Null),
        ("warm_pool", Value::Null),
        ("target_group_arns", Value::Null),
    ];
    replaced.into_iter().for_each(|(name, value)| settings[name] = value);
    // In a capacity block the launch template names it.
    if !fixed.instance_types.is_empty() {
        settings["instance_types"] = json!(fixed.instance_types);
    }
    merge(settings, json!({ "labels": group.labels }));
}
