//! Framing a response once for all the streams that are sent it in a row.

use std::cell::RefCell;
use std::rc::Rc;

use mizzen_collections::Text;
use mizzen_wire::Resource;

use crate::Protocol;
use crate::envoy::Kind;
use crate::framing::Entries;
use crate::outbox::Response;
use crate::recent::Recent;

/// A client that stops reading keeps these bytes alive, so they are no more than its send buffer.
const LARGEST_BYTES: usize = 64 << 10;

struct Offered {
    form: (Protocol, Kind),
    resources: Vec<Resource>,
    removed: Vec<Text>,
    /// Absent until it is offered again.
    entries: Option<Rc<Entries>>,
}

thread_local! {
    static OFFERED: RefCell<Recent<Offered>> = const { RefCell::new(Recent::new()) };
}

/// The entries of `response`, if this thread has just been offered the same one.
pub(crate) fn entries(
    protocol: Protocol,
    kind: Kind,
    response: &Response<'_>,
) -> Option<Rc<Entries>> {
    let resources = || response.resources.iter().copied();
    let removed = || response.removed.iter().copied();
    OFFERED.with_borrow_mut(|recent| {
        let earlier = recent.find(|earlier| {
            earlier.form == (protocol, kind)
                && earlier.resources.iter().eq(resources())
                && earlier.removed.iter().eq(removed())
        });
        if let Some(Offered { entries, .. }) = earlier {
            let frame = || Rc::new(Entries::of(protocol, kind.url(), response));
            return Some(entries.get_or_insert_with(frame).clone());
        }
        if !response.exceeds(LARGEST_BYTES) {
            let (resources, removed) =
                (resources().cloned().collect(), removed().cloned().collect());
            recent.add(Offered { form: (protocol, kind), resources, removed, entries: None });
        }
        None
    })
}
