//! Joining the paths that differ only in which replicas they meet.

use foldhash::HashMap;

use crate::Path;

/// The topic of the fact that names the endpoint which a hop chose.
pub(crate) const ENDPOINT: &str = "endpoint";

/// The likeliest comes first.
pub(crate) fn merged(paths: Vec<Path>) -> Vec<Path> {
    let mut positions = HashMap::default();
    let mut groups: Vec<(Path, Vec<Vec<String>>)> = Vec::new();
    for mut path in paths {
        let names = Vec::from_iter(names_in(&mut path).into_iter().map(std::mem::take));
        let (share, endpoints) = (path.share, std::mem::take(&mut path.endpoints));
        path.share = 0.0;
        let position = *positions.entry(format!("{path:?}")).or_insert(groups.len());
        if position == groups.len() {
            groups.push((path, vec![Vec::new(); names.len()]));
        }
        let (whole, lists) = &mut groups[position];
        whole.share += share;
        whole.endpoints.extend(endpoints);
        lists.iter_mut().zip(names).for_each(|(list, name)| list.push(name));
    }
    let finish = |(mut path, lists): (Path, Vec<Vec<String>>)| {
        for (name, mut list) in names_in(&mut path).into_iter().zip(lists) {
            list.sort();
            list.dedup();
            // Pods' names are long, and those of replicas say little.
            *name = match &list[..] {
                [first, _, _, ..] => format!("{first} and {} more", list.len() - 1),
                few => few.join(", "),
            };
        }
        path.endpoints.sort_by(|left, right| left.address.cmp(&right.address));
        path.endpoints.dedup();
        path
    };
    let mut paths = Vec::from_iter(groups.into_iter().map(finish));
    paths.sort_by(|left, right| right.share.total_cmp(&left.share));
    paths
}

fn names_in(path: &mut Path) -> Vec<&mut String> {
    let mut names = Vec::new();
    for hop in &mut path.hops {
        names.push(&mut hop.name);
        let chosen = hop.facts.iter_mut().filter(|fact| fact.topic == ENDPOINT);
        names.extend(chosen.map(|fact| &mut fact.text));
    }
    names
}
