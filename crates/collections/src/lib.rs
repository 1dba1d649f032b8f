//! Keyed collections that are derived from each other and kept up to date incrementally.
//!
//! Declare inputs and pure transforms on a [`Builder`]. Each [`Graph::commit`] then applies one batch
//! of input changes, runs only the transforms that read something that changed, and says what
//! differs. No transform ever sees a mix of old and new values, and the result is always the one that
//! evaluating the current inputs from scratch would give.
//!
//! ```
//! use mizzen_collections::{Builder, Labels, Panic, Selector};
//!
//! let mut builder = Builder::<Panic>::default();
//! let servers = builder.input::<&str, Labels>("servers");
//! let pools = builder.input::<&str, Selector>("pools");
//! let by_label = builder.label_index("servers by label", servers.collection(), |_, labels| {
//!     Some(((), labels.clone()))
//! });
//! let sizes = builder.map("pool sizes", pools.collection(), move |context, _, selector| {
//!     Some(context.selected(by_label, &(), selector).len())
//! });
//! let mut graph = builder.build();
//!
//! let role = |role| Labels::from_iter([("role", role)]);
//! graph.commit(|inputs| {
//!     inputs.insert(pools, "front", role("web").into());
//!     inputs.insert(pools, "back", role("db").into());
//!     inputs.insert(servers, "a", role("web"));
//! });
//!
//! let commit = graph.commit(|inputs| inputs.insert(servers, "b", role("web")));
//! assert_eq!(commit.view().get(sizes, &"front"), Some(&2));
//! // The other pool's transform did not run.
//! assert_eq!(Vec::from_iter(commit.runs()), [("pool sizes", 1)]);
//! ```
//!
//! | To get | Declare | Read with |
//! |---|---|---|
//! | one output for each entry | [`Builder::map`] | [`Context::get`] |
//! | many outputs for each entry | [`Builder::flat_map`] | [`Context::get`] |
//! | one value | [`Builder::singleton`] | [`Context::one`] |
//! | a union | [`Builder::join`] | [`Context::get`] |
//! | work shared by entries | [`Builder::distinct`] | [`Context::get`] |
//! | a value for each entry, built once for entries that agree on a key | [`Builder::map_shared`] | [`Context::get`] |
//! | entries by a second key | [`Builder::index`] | [`Context::lookup`] |
//! | the selectors that match some labels | [`Builder::selector_index`] | [`Context::selecting`] |
//! | the labels that match a selector | [`Builder::label_index`] | [`Context::selected`] |
//!
//! Transforms have no error result: they return what is usable and [`Context::report`] the rest.
//! [`Graph::origins`] names the inputs behind an output.

#![warn(missing_docs)]

mod column;
mod context;
mod dependencies;
mod diagnostics;
mod graph;
mod handles;
mod keys;
mod labels;
mod multimap;
mod operators;
mod provenance;
mod selector;
mod shared;
mod store;
mod table;
mod text;
mod transaction;

pub use context::Context;
pub use diagnostics::{Diagnostic, Panic};
pub use graph::{Builder, Graph};
pub use handles::{Collection, Index, Input, Key, LabelIndex, SelectorIndex, Singleton, Value};
pub use labels::Labels;
pub use operators::join::Contest;
pub use provenance::Origin;
pub use selector::{Requirement, Selector};
pub use shared::Shared;
pub use table::Change;
pub use text::Text;
pub use transaction::{Commit, Transaction};
