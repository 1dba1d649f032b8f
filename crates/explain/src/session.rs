//! A pipeline with the proxies that some requests meet connected to it, and no others.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use mizzen_api::{Kind, Object, ObjectKey, Record, Update, for_each_kind};
use mizzen_inspect::injected_node;
use mizzen_mesh::Settings;
use mizzen_mesh::proxies::ProxyId;
use mizzen_translate::Pipeline;
use mizzen_translate::envoy::node;

use crate::directory::Directory;
use crate::envoy::Decoded;
use crate::ztunnel::State;

/// Far above the numbers that a server or another command gives out.
const FIRST_ID: ProxyId = 1 << 62;
/// For the questions that a running server may be asked.
pub(crate) const MOST_PROXIES: usize = 1000;
/// How many proxies are built between two looks at the clock.
const PROXIES_AT_A_TIME: usize = 50;
pub(crate) const OUT_OF_TIME: &str = "it takes too long to find out";

pub(crate) struct Session<'a> {
    pub(crate) pipeline: &'a mut Pipeline,
    pub(crate) settings: &'a Settings,
    pub(crate) directory: Directory,
    /// By pod, with the reason why a proxy could not be connected.
    pub(crate) proxies: HashMap<ObjectKey, Result<ProxyId, String>>,
    /// The pods whose proxies a walk has met, and that are not connected yet.
    pub(crate) wanted: RefCell<BTreeSet<ObjectKey>>,
    most_proxies: usize,
    /// After it, what has not been found out is unknown.
    pub(crate) deadline: Option<Instant>,
    pub(crate) decoded: Decoded,
    pub(crate) ztunnel: OnceCell<State>,
}

impl<'a> Session<'a> {
    pub(crate) fn new(
        pipeline: &'a mut Pipeline,
        settings: &'a Settings,
        most_proxies: usize,
    ) -> Self {
        Self {
            directory: Directory::new(pipeline, settings),
            pipeline,
            settings,
            proxies: HashMap::default(),
            wanted: RefCell::default(),
            most_proxies,
            deadline: None,
            decoded: Decoded::default(),
            ztunnel: OnceCell::new(),
        }
    }

    /// Runs `attempt` until it meets no proxy that is not connected.
    pub(crate) fn settle<T>(&mut self, mut attempt: impl FnMut(&Self) -> T) -> T {
        loop {
            self.connect_wanted();
            let result = attempt(self);
            if self.wanted.get_mut().is_empty() {
                return result;
            }
        }
    }

    pub(crate) fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    fn connect_wanted(&mut self) {
        let mut changes = Vec::new();
        for pod in self.wanted.take() {
            if self.deadline.is_some() && changes.len() == PROXIES_AT_A_TIME {
                self.pipeline.apply_with_proxies([], changes.drain(..));
            }
            if self.is_late() {
                self.proxies.insert(pod, Err(OUT_OF_TIME.into()));
                continue;
            }
            if self.proxies.len() >= self.most_proxies {
                let problem =
                    format!("more than {} proxies would have to be built", self.most_proxies);
                self.proxies.insert(pod, Err(problem));
                continue;
            }
            let id = FIRST_ID + self.proxies.len() as ProxyId;
            let claims = injected_node::of_pod(self.pipeline, self.settings, &pod)
                .and_then(|node| Ok(node::claims(&node)?))
                .map_err(|error| format!("{error:#}"));
            self.proxies.insert(pod, claims.as_ref().map(|_| id).map_err(String::clone));
            changes.extend(claims.ok().map(|claims| (id, Some(Arc::new(claims)))));
        }
        if !changes.is_empty() {
            self.pipeline.apply_with_proxies([], changes);
        }
    }
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        let connected = self.proxies.values().flatten();
        self.pipeline.apply_with_proxies([], connected.map(|&id| (id, None)));
    }
}

/// The objects in a pipeline, for another that may be written to. It copies only pointers.
pub fn inputs_of(pipeline: &Pipeline) -> Vec<Update> {
    let (view, inputs) = (pipeline.graph.view(), &pipeline.mesh.inputs);
    let mut updates = Vec::new();
    macro_rules! copy {
        ($($variant:ident, $input:ident, $type:ty, $info:tt;)*) => {
            $(for (key, object) in view.all(inputs.$input.collection()) {
                updates.push(Update::Changed(Record {
                    name: key.of_kind(Kind::$variant),
                    object: Some(Object::$variant(object.clone())),
                    unreadable: false,
                    diagnostics: Vec::new(),
                    status: None,
                }));
            })*
        };
    }
    for_each_kind!(copy);
    for (source, keys) in view.all(inputs.fetched_keys.collection()) {
        updates.push(Update::Keys { source: source.clone(), fetched: Some(keys.clone()) });
    }
    updates
}
