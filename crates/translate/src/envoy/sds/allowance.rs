//! A limit on the roots that one account may ask for with no right to show, over all its streams.
//!
//! Each such name costs a request to the API server, and memory for as long as it is asked for.

use std::collections::BTreeSet;
use std::sync::Arc;

use mizzen_collections::{Collection, Text};
use mizzen_mesh::Builder;

use super::RequestId;
use super::grants::Grants;

pub(super) const MOST_UNVETTED_ROOTS: usize = 1000;

/// Refuses what is over the limit. Older streams keep what they have.
pub(super) fn enforce(
    builder: &mut Builder,
    claims: Collection<RequestId, Arc<Grants>>,
) -> Collection<RequestId, Arc<Grants>> {
    let asked = builder.distinct("unvetted roots", claims, |_, grants| {
        Vec::from_iter(grants.unvetted.iter().map(|name| (grants.account.clone(), name.clone())))
    });
    let account_of = |(account, _): &(Text, Text), (): &()| [account.clone()];
    let names = builder.index("unvetted roots by account", asked, account_of);
    let accounts = builder.distinct("accounts that ask for roots", asked, account_of);
    let streams = builder.index("streams by account", claims, |_, grants| {
        (!grants.unvetted.is_empty()).then(|| grants.account.clone())
    });
    // Only an account that is over the limit reads its streams, of which it may have thousands.
    let allowances = builder.map("allowances of roots", accounts, move |context, account, ()| {
        (context.count(names, account) > MOST_UNVETTED_ROOTS).then(|| {
            let mut allowed = BTreeSet::new();
            for (_, grants) in context.lookup(streams, account) {
                for name in &grants.unvetted {
                    if allowed.len() < MOST_UNVETTED_ROOTS {
                        allowed.insert(name.clone());
                    }
                }
            }
            context.report(super::grants::warning(
                account,
                format!(
                    "it asks for over {MOST_UNVETTED_ROOTS} sets of roots; the rest are refused"
                ),
            ));
            Arc::new(allowed)
        })
    });
    builder.map("secret grants", claims, move |context, _, claimed| {
        let Some(allowed) = context.get(allowances, &claimed.account) else {
            return Some(claimed.clone());
        };
        let mut grants = Grants::clone(claimed);
        let excess =
            BTreeSet::from_iter(claimed.unvetted.iter().filter(|it| !allowed.contains(*it)));
        grants.granted.retain(|credential| !excess.contains(&credential.name));
        grants.refused.extend(excess.into_iter().cloned());
        Some(Arc::new(grants))
    })
}
