//! The gateways into each network, and the weight that lets endpoints be split evenly among them.

use std::collections::BTreeMap;
use std::net::IpAddr;

use mizzen_collections::{Collection, Contest, Index, Singleton, Text, text};

use crate::{Builder, Context, Inputs};

/// One address of a gateway into a network.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Entrance {
    /// An IP address or a host name.
    pub address: Text,
    /// Where it relays the mesh's TLS. Zero if it does not.
    pub port: u16,
    /// Zero if it accepts no HBONE.
    pub hbone_port: u16,
    pub network: Text,
    /// Empty for an address in `meshNetworks`.
    pub cluster: Text,
    /// The namespace and service account of a Gateway's proxies. With it a Gateway and its Service
    /// count as two, as they do for istiod.
    pub account: Option<(Text, Text)>,
}

#[derive(Clone, Copy)]
pub struct Entrances {
    pub all: Collection<Entrance, ()>,
    by_network: Index<Text, Entrance, ()>,
    scale: Singleton<Option<u32>>,
    /// Changes less often than the scale does.
    pub exist: Singleton<bool>,
}

impl Entrances {
    fn of(builder: &mut Builder, names: [&'static str; 3], all: Collection<Entrance, ()>) -> Self {
        let scale = builder.singleton(names[1], move |context| {
            let mut counts = BTreeMap::<_, u32>::new();
            for (Entrance { network, cluster, .. }, ()) in context.all(all) {
                *counts.entry((network, None)).or_default() += 1;
                *counts.entry((network, Some(cluster))).or_default() += 1;
            }
            counts.into_values().reduce(least_common_multiple)
        });
        Self {
            all,
            by_network: builder.index(names[0], all, |entrance, ()| [entrance.network.clone()]),
            scale,
            exist: builder.singleton(names[2], move |context| context.one(scale).is_some()),
        }
    }

    /// A multiple of the size of every answer of [`toward`](Self::toward). Absent while the mesh
    /// has no gateway, and is then taken for one network.
    pub fn scale(&self, context: &Context<'_>) -> Option<u32> {
        *context.one(self.scale)
    }

    /// A network's gateways in one of its clusters, or else all that it has.
    pub fn toward<'a>(
        &self,
        context: &Context<'a>,
        network: &Text,
        cluster: &Text,
    ) -> Vec<&'a Entrance> {
        let found = context.lookup(self.by_network, network).into_iter();
        let mut all = Vec::from_iter(found.map(|(entrance, ())| entrance));
        if all.iter().any(|entrance| entrance.cluster == *cluster) {
            all.retain(|entrance| entrance.cluster == *cluster);
        }
        all
    }
}

/// Gives the gateways as they are named, as they resolve, and the names to resolve.
pub(super) fn declare(
    builder: &mut Builder,
    inputs: Inputs,
    named: Collection<Entrance, ()>,
) -> (Entrances, Entrances, Collection<Text, ()>) {
    let host = |it: &Entrance| it.address.parse::<IpAddr>().is_err().then(|| it.address.clone());
    let resolved = builder.flat_map(
        "resolved entrances",
        named,
        Contest::default(),
        move |context, entrance, ()| {
            let Some(host) = host(entrance) else { return vec![(entrance.clone(), ())] };
            let addresses = context.get(inputs.resolved_hosts.collection(), &host);
            let at = |address| (Entrance { address: text!("{address}"), ..entrance.clone() }, ());
            addresses.into_iter().flatten().map(at).collect()
        },
    );
    let of_named = ["named entrances by network", "scale of named entrances", "any named entrance"];
    (
        Entrances::of(builder, of_named, named),
        Entrances::of(
            builder,
            ["entrances by network", "entrance scale", "any entrance"],
            resolved,
        ),
        builder.distinct("entrances' hosts", named, move |entrance, ()| host(entrance)),
    )
}

fn least_common_multiple(left: u32, right: u32) -> u32 {
    let (mut divisor, mut rest) = (left, right);
    while rest != 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (left / divisor).saturating_mul(right)
}
