//! Which cluster is to review a token.

use std::fmt;
use std::sync::Arc;

use mizzen_collections::Text;

use super::TokenReviews;

/// Other names for clusters, as istiod's `--clusterAliases` gives them: each with the ID it means.
#[derive(Clone, Debug, Default)]
pub struct Aliases(pub Vec<(Text, Text)>);

impl Aliases {
    pub fn resolve<'a>(&'a self, name: &'a str) -> &'a str {
        self.0.iter().find(|(alias, _)| *alias == name).map_or(name, |(_, id)| id.as_str())
    }
}

/// Knows the remote clusters.
pub trait RemoteReviews: Send + Sync {
    /// Each cluster has its own, so that no verdict and no queue is shared with another.
    fn of(&self, cluster: &str) -> Option<Arc<TokenReviews>>;
}

/// The clusters whose tokens are taken.
pub struct Clusters {
    pub local: Text,
    pub aliases: Aliases,
    pub remote: Option<Box<dyn RemoteReviews>>,
}

impl Clusters {
    pub fn only(local: Text) -> Self {
        Self { local, aliases: Aliases::default(), remote: None }
    }

    /// The ID that all of a request's names for its cluster mean. With no name it is the local one.
    pub(super) fn named<'a>(&'a self, names: impl Iterator<Item = &'a [u8]>) -> Option<&'a str> {
        let mut ids = names.map(|name| match str::from_utf8(name).ok()? {
            "" => Some(self.local.as_str()),
            name => Some(self.aliases.resolve(name)),
        });
        let first = ids.next().unwrap_or(Some(self.local.as_str()));
        first.filter(|_| ids.all(|id| id == first))
    }
}

impl fmt::Debug for Clusters {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Clusters").field("local", &self.local).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_names_one_cluster_or_is_refused() {
        let aliases = Aliases(vec![("old".into(), "east".into())]);
        let clusters = Clusters { aliases, ..Clusters::only("west".into()) };
        for (names, expected) in [
            (&[][..], Some("west")),
            (&["", "west"], Some("west")),
            (&["old", "east"], Some("east")),
            (&["east", "west"], None),
            (&["east", ""], None),
        ] {
            assert_eq!(clusters.named(names.iter().map(|it| it.as_bytes())), expected, "{names:?}");
        }
    }
}
