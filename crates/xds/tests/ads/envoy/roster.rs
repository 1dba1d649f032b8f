//! Who hears of endpoints and when, and how long a proxy is remembered.

use std::sync::Arc;
use std::time::{Duration, Instant};

use mizzen_collections::Change;
use mizzen_wire::type_url::{ASSIGNMENT, CLUSTER};
use mizzen_wire::{ProxyResources, Resource};
use mizzen_xds::{Protocol, Roster};

use super::mesh::{Mesh, resource};
use crate::support::NOTHING;

fn enroll(roster: &mut Roster<usize>, proxies: std::ops::Range<usize>, assignment: usize) {
    let assignments = vec![[("a".into(), assignment)].into_iter().collect()];
    let resources = Arc::new(ProxyResources { assignments, ..Default::default() });
    let keys = Vec::from_iter(proxies);
    let changes = keys.iter().map(|key| Change { key, old: None, new: Some(&resources) });
    roster.commit([].into_iter(), changes);
}

fn change(roster: &mut Roster<usize>, key: &usize, new: &Resource) {
    roster.commit([Change { key, old: None, new: Some(new) }].into_iter(), [].into_iter());
}

#[test]
fn churn_is_spaced_by_how_many_proxies_it_concerns() {
    let gaps = |assignment| {
        let (mut roster, mut now) = (Roster::default(), Instant::now());
        enroll(&mut roster, 0..2000, 1);
        enroll(&mut roster, 2000..2010, 2);
        Vec::from_iter((0..5).map(|version| {
            change(&mut roster, &assignment, &resource(ASSIGNMENT, "a", &version.to_string()));
            let delay = roster.release(now).unwrap_or_default();
            now += delay;
            assert_eq!(roster.release(now), None);
            delay.as_millis()
        }))
    };
    assert_eq!(gaps(1), [0, 0, 0, 430, 430]);
    assert_eq!(gaps(2), [0, 0, 0, 11, 11]);
    assert_eq!(gaps(3), [0; 5]);
}

#[tokio::test(start_paused = true)]
async fn endpoints_wait_for_their_round_unless_the_proxy_has_other_news() {
    let mut mesh = Mesh::new();
    let mut envoy = mesh.started(Protocol::Delta);
    mesh.set(ASSIGNMENT, "old", "v2").stage();
    assert_eq!(envoy.read(), NOTHING);
    mesh.set(CLUSTER, "new", "v1").stage();
    let whole = ["Cluster +new", "ClusterLoadAssignment +old", "ClusterLoadAssignment +new"];
    assert_eq!(envoy.settle(), whole);
}

#[tokio::test(start_paused = true)]
async fn a_round_that_reaches_a_proxy_late_carries_what_has_changed_since_it_began() {
    let mut mesh = Mesh::new();
    let mut envoy = mesh.set(CLUSTER, "new", "v1").started(Protocol::Delta);
    mesh.commit();
    envoy.settle();
    let stage = |mesh: &Mesh, id, name| {
        let change = Change { key: &id, old: None, new: Some(&resource(ASSIGNMENT, name, "v2")) };
        mesh.roster.lock().commit([change].into_iter(), [].into_iter());
    };
    stage(&mesh, 0, "old");
    assert_eq!(mesh.roster.lock().release(Instant::now() + Duration::from_secs(9)), None);
    stage(&mesh, 1, "new");
    assert_eq!(envoy.settle(), ["ClusterLoadAssignment +new +old"]);
}

#[tokio::test(start_paused = true)]
async fn a_proxy_for_which_nothing_could_be_built_keeps_what_it_has() {
    let mut mesh = Mesh::new();
    let mut envoy = mesh.started(Protocol::Delta);
    let lost = Change { key: &0, old: Some(&Arc::default()), new: None };
    mesh.roster.lock().commit([].into_iter(), [lost].into_iter());
    assert_eq!(envoy.read(), NOTHING);
    mesh.set(CLUSTER, "new", "v1").commit();
    assert_eq!(envoy.settle(), ["Cluster +new", "ClusterLoadAssignment +new"]);
}

#[test]
fn a_proxy_lingers_for_a_minute_after_its_last_stream() {
    let (mut roster, start) = (Roster::default(), Instant::now());
    let at = |seconds| start + Duration::from_secs(seconds);
    assert_eq!(roster.next_sweep(start), None);
    enroll(&mut roster, 0..3, 1);
    let _connected = roster.supply(&0);
    assert!(roster.sweep(at(0)).is_empty());
    drop(roster.supply(&1));
    assert!(roster.sweep(at(30)).is_empty());
    assert_eq!(roster.sweep(at(60)), [2]);
    assert_eq!(roster.sweep(at(90)), [1]);
    assert!(roster.supply(&1).is_none() && roster.supply(&0).is_some());
}

#[test]
fn only_so_many_proxies_linger() {
    let (mut roster, now) = (Roster::default(), Instant::now());
    enroll(&mut roster, 0..300, 1);
    assert!(roster.sweep(now).is_empty());
    enroll(&mut roster, 300..1300, 1);
    assert_eq!(roster.sweep(now).len(), 300);
}
