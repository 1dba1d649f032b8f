//! Putting a proxy's resources together from what each generator gives it.

use mizzen_collections::Collection;
use mizzen_mesh::Context;
use mizzen_mesh::proxies::ProxyId;
use mizzen_wire::ProxyResources;

/// Looks up one generator's part of a proxy's resources. Only the whole is stored.
pub(super) type Share = Box<dyn Fn(&Context<'_>, &ProxyId) -> Option<ProxyResources> + Send + Sync>;

/// What a generator gives, and the test for the proxies that it owes a share.
pub(super) type Generator<P> = (Share, fn(&P) -> bool);

pub(super) fn stored(shares: Collection<ProxyId, ProxyResources>) -> Share {
    Box::new(move |context, id| context.get(shares, id).cloned())
}

/// A share that is owed is missing only after a panic. The proxy then has no entry, and so keeps
/// what it was last sent: the other shares alone would tell it to drop its listeners or clusters.
pub(super) fn gather<P>(
    context: &Context<'_>,
    id: &ProxyId,
    proxy: &P,
    generators: &[Generator<P>],
) -> Option<ProxyResources> {
    let mut whole = ProxyResources::default();
    for (share, _) in generators.iter().filter(|(_, owes)| owes(proxy)) {
        let share = share(context, id)?;
        append(&mut whole.clusters, share.clusters);
        append(&mut whole.listeners, share.listeners);
        append(&mut whole.omitted_listeners, share.omitted_listeners);
        append(&mut whole.routes, share.routes);
        append(&mut whole.assignments, share.assignments);
        whole.name_table = whole.name_table.or(share.name_table);
    }
    Some(whole)
}

fn append<T>(whole: &mut Vec<T>, part: Vec<T>) {
    whole.reserve_exact(part.len());
    whole.extend(part);
}

#[cfg(test)]
mod tests {
    use mizzen_mesh::Builder;

    use super::*;

    #[test]
    fn a_proxy_whose_generator_panics_gets_nothing_in_place_of_a_part() {
        let mut builder = Builder::default();
        let input = builder.input::<ProxyId, &str>("proxies");
        let proxies = input.collection();
        let sound = builder.map("sound", proxies, |_, _, _| Some(ProxyResources::default()));
        let faulty = builder.map("faulty", proxies, |_, _, proxy| {
            assert_eq!(*proxy, "ordinary");
            Some(ProxyResources::default())
        });
        let generators: Vec<Generator<&str>> =
            vec![(stored(sound), |_| true), (stored(faulty), |proxy| *proxy != "unconcerned")];
        let resources = builder.map("whole", proxies, move |context, id, proxy| {
            gather(context, id, proxy, &generators)
        });
        let mut graph = builder.build();
        let served = ["ordinary", "odd", "unconcerned"].map(|proxy| {
            let commit = graph.commit(|transaction| transaction.insert(input, 0, proxy));
            commit.view().get(resources, &0).is_some()
        });
        assert_eq!(served, [true, false, true]);
    }
}
