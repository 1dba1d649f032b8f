//! A cap on the xDS streams of each caller.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::net::IpAddr;
use std::sync::Arc;

use http_body_util::BodyExt;
use mizzen_identity::Caller;
use mizzen_xds::RequestBody;
use parking_lot::Mutex;
use tonic::Status;

/// A proxy has one. A gRPC client may have one for each service that it calls.
const MOST_OF_POD: u32 = 1000;
/// A certificate, a token of no pod and an address may each stand for a whole fleet.
const MOST_OF_FLEET: u32 = 10_000;

#[derive(Default)]
pub(super) struct Quota {
    hasher: RandomState,
    /// By the hash of the caller, which is smaller than its name.
    streams: Mutex<HashMap<u64, u32>>,
}

struct Share(Arc<Quota>, u64);

impl Quota {
    /// Counts a stream for as long as its requests are read. `caller` is absent on the plaintext port.
    pub(super) fn charge<B: RequestBody>(
        self: &Arc<Self>,
        caller: Option<&Caller>,
        address: Option<IpAddr>,
        requests: B,
    ) -> Result<impl RequestBody + use<B>, Status> {
        let pod = caller.and_then(|caller| caller.pod.as_ref()).map(|pod| (&pod.name, &pod.uid));
        let who = caller.map(|caller| (&caller.identities, pod)).ok_or(address);
        let (key, most) =
            (self.hasher.hash_one(who), if pod.is_some() { MOST_OF_POD } else { MOST_OF_FLEET });
        let mut streams = self.streams.lock();
        let count = streams.entry(key).or_default();
        if *count >= most {
            return Err(Status::resource_exhausted(format!("a caller has at most {most} streams")));
        }
        *count += 1;
        drop(streams);
        let share = Share(self.clone(), key);
        Ok(requests.map_frame(move |frame| {
            let _held = &share;
            frame
        }))
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut streams = self.0.streams.lock();
        if let Some(count) = streams.remove(&self.1).filter(|&count| count > 1) {
            streams.insert(self.1, count - 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use http_body_util::Full;
    use mizzen_identity::Pod;
    use tonic::body::Body;

    use super::*;

    fn caller(pod: Option<&str>) -> Option<Caller> {
        let identities = vec!["spiffe://cluster.local/ns/shop/sa/web".parse().unwrap()];
        Some(Caller {
            identities,
            pod: pod.map(|name| Pod { name: name.into(), uid: None }),
            cluster: None,
        })
    }

    #[test]
    fn each_caller_has_its_own_count_and_an_ended_stream_makes_room() {
        let (quota, mut held) = (Arc::new(Quota::default()), Vec::new());
        for (caller, most) in [
            (caller(Some("web-1")), 1000),
            (caller(Some("web-2")), 1000),
            (caller(None), 10_000),
            (None, 10_000),
        ] {
            let requests = || Body::new(Full::new(Bytes::from("request")));
            let open = || quota.charge(caller.as_ref(), Some([10, 0, 0, 1].into()), requests());
            held.extend((0..most).map(|_| open().unwrap()));
            assert_eq!(open().err().map(|it| it.code()), Some(tonic::Code::ResourceExhausted));
            held.pop();
            held.push(open().unwrap());
        }
        drop(held);
        assert!(quota.streams.lock().is_empty());
    }
}
