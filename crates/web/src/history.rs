//! The last commits that changed what proxies are sent, and the objects that changed in each.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use mizzen_api::{Diagnostic, Kind, ObjectRef, for_each_kind};
use mizzen_collections::{Collection, Commit, Key, Value};
use mizzen_mesh::Inputs;
use mizzen_translate::Pipeline;

/// Of each of the two sorts.
const KEPT: usize = 100;
const NAMED_CAUSES: usize = 4;

#[derive(Clone, Debug)]
pub struct Push {
    pub(crate) number: u64,
    pub(crate) time: SystemTime,
    pub(crate) took: Duration,
    pub(crate) causes: Causes,
    pub(crate) effect: Effect,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Causes {
    /// Config comes before endpoints.
    pub(crate) named: [Option<(ObjectRef, Event)>; NAMED_CAUSES],
    pub(crate) objects: usize,
    pub(crate) has_token_keys: bool,
    pub(crate) has_config: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Event {
    Added,
    Changed,
    Removed,
}

/// How many of each output changed.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Effect {
    pub(crate) proxies: usize,
    pub(crate) assignments: usize,
    pub(crate) secrets: usize,
    pub(crate) extensions: usize,
    pub(crate) addresses: usize,
    pub(crate) authorizations: usize,
}

pub struct History {
    inputs: Inputs,
    envoy: mizzen_translate::envoy::Envoy,
    sds: mizzen_translate::envoy::sds::Sds,
    ztunnel: mizzen_translate::ztunnel::Ztunnel,
    last_number: u64,
    /// Kept apart, since pods that come and go would soon drive out every edit.
    of_config: VecDeque<Push>,
    of_endpoints: VecDeque<Push>,
}

impl History {
    pub fn new(&Pipeline { ref mesh, envoy, sds, ztunnel, .. }: &Pipeline) -> Self {
        let (last_number, of_config, of_endpoints) = Default::default();
        Self { inputs: mesh.inputs, envoy, sds, ztunnel, last_number, of_config, of_endpoints }
    }

    /// Reads only what the commit changed, and formats nothing. A commit in which no object changed,
    /// as when a proxy connects, is not kept.
    pub fn note(&mut self, commit: &Commit<'_, Diagnostic>, took: Duration) {
        let causes = self.causes(commit);
        if causes.objects == 0 && !causes.has_token_keys {
            return;
        }
        let effect = Effect {
            proxies: count(commit, self.envoy.resources),
            assignments: count(commit, self.envoy.assignments),
            secrets: count(commit, self.sds.answers),
            extensions: count(commit, self.envoy.ecds.answers),
            addresses: count(commit, self.ztunnel.addresses),
            authorizations: count(commit, self.ztunnel.authorizations),
        };
        if effect == Effect::default() {
            return;
        }
        let kept = if causes.has_config { &mut self.of_config } else { &mut self.of_endpoints };
        kept.truncate(KEPT - 1);
        self.last_number += 1;
        let (number, time) = (self.last_number, SystemTime::now());
        kept.push_front(Push { number, time, took, causes, effect });
    }

    /// The newest first.
    pub fn pushes(&self) -> Vec<Push> {
        let mut all = Vec::from_iter(self.of_config.iter().chain(&self.of_endpoints).cloned());
        all.sort_by_key(|push| std::cmp::Reverse(push.number));
        all
    }

    fn causes(&self, commit: &Commit<'_, Diagnostic>) -> Causes {
        let mut causes = Causes::default();
        self.add_causes(commit, &mut causes, false);
        causes.has_token_keys = count(commit, self.inputs.fetched_keys.collection()) > 0;
        causes.has_config = causes.objects > 0 || causes.has_token_keys;
        self.add_causes(commit, &mut causes, true);
        causes
    }

    fn add_causes(&self, commit: &Commit<'_, Diagnostic>, causes: &mut Causes, endpoints: bool) {
        macro_rules! add_each {
            ($($variant:ident, $input:ident, $type:ty, $info:tt;)*) => {$(
                if Kind::ENDPOINTS.contains(&Kind::$variant) == endpoints {
                    for change in commit.changes(self.inputs.$input.collection()) {
                        if let Some(slot) = causes.named.get_mut(causes.objects) {
                            let event = Event::between(change.old.is_some(), change.new.is_some());
                            *slot = Some((change.key.of_kind(Kind::$variant), event));
                        }
                        causes.objects += 1;
                    }
                }
            )*};
        }
        for_each_kind!(add_each);
    }
}

impl Event {
    fn between(existed: bool, exists: bool) -> Self {
        match (existed, exists) {
            (false, _) => Self::Added,
            (true, true) => Self::Changed,
            (true, false) => Self::Removed,
        }
    }
}

fn count<K: Key, V: Value>(commit: &Commit<'_, Diagnostic>, of: Collection<K, V>) -> usize {
    commit.changes(of).count()
}

#[cfg(test)]
mod tests {
    use mizzen_api::{Installation, Update};
    use mizzen_mesh::Settings;
    use mizzen_source::files::Files;

    use super::*;

    const POLICY: &str = "{apiVersion: security.istio.io/v1, kind: AuthorizationPolicy, \
                          metadata: {name: closed, namespace: shop}, spec: {}}";

    fn pod(number: usize) -> String {
        format!(
            "{{apiVersion: v1, kind: Pod, metadata: {{name: web-{number}, namespace: shop}}, \
             status: {{podIP: 10.0.0.{number}}}}}"
        )
    }

    fn after(states: impl IntoIterator<Item = Vec<String>>) -> Vec<Push> {
        let mut pipeline = Pipeline::new(&Settings::default());
        let mut history = History::new(&pipeline);
        for objects in states {
            let text = objects.join("\n---\n");
            let updates: Vec<Update> = Files::parse(Installation::default(), "", text.as_bytes());
            history.note(&pipeline.apply(updates), Duration::ZERO);
        }
        history.pushes()
    }

    fn first_cause(push: &Push) -> (String, Event) {
        push.causes.named[0].as_ref().map(|(object, event)| (object.to_string(), *event)).unwrap()
    }

    #[test]
    fn a_large_batch_names_its_config_first_and_counts_the_rest() {
        let pushes = after([(1..10).map(pod).chain([POLICY.to_owned()]).collect()]);
        let expected = ("AuthorizationPolicy shop/closed".to_owned(), Event::Added);
        assert_eq!((first_cause(&pushes[0]), pushes[0].causes.objects), (expected, 10));
        assert_eq!(
            pushes[0].effect,
            Effect { addresses: 9, authorizations: 1, ..Effect::default() }
        );
    }

    #[test]
    fn a_change_that_no_proxy_is_sent_is_no_push() {
        let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: idle}}".to_owned();
        let pushes = after([vec![pod(1)], vec![pod(1), namespace.clone()], vec![namespace]]);
        let events = Vec::from_iter(pushes.iter().map(|push| first_cause(push).1));
        assert_eq!(events, [Event::Removed, Event::Added]);
    }

    #[test]
    fn churn_is_bounded_and_leaves_edits_in_the_record() {
        let pushes = after((1..250).map(|number| vec![POLICY.to_owned(), pod(number)]));
        assert_eq!((pushes.len(), pushes[0].number), (KEPT + 1, 249));
        assert_eq!(first_cause(&pushes[KEPT]).0, "AuthorizationPolicy shop/closed");
    }
}
