use std::sync::Arc;

use mizzen_api::Installation;

use super::*;
use crate::registration::stored::Health;
use crate::registration::{Application, Tie, fair_share};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn rules(replica: &str) -> Rules {
    Rules {
        installation: Installation::default(),
        replica: replica.into(),
        grace: Duration::from_secs(10),
        max_connection_age: Some(Duration::from_secs(1000)),
        most_entries: 2,
    }
}

fn machine(account: &str, group: &str, address: &str, network: &str) -> Workload {
    let tie = Tie::Group(Application {
        group: group.into(),
        address: address.parse().unwrap(),
        network: network.into(),
        labels: Default::default(),
        locality: None,
        has_probe: false,
        accepts_hbone: false,
    });
    Workload { namespace: "shop".into(), account: account.into(), tie }
}

fn stream(account: &str, since: i64) -> Stream {
    let workload = Arc::new(machine(account, "db", "10.0.0.1", ""));
    Stream { number: 0, workload, since: at(since), health: Some(Health::new(None)) }
}

fn entry(controller: &str, connected: Option<i64>, disconnected: Option<i64>) -> Entry {
    Entry {
        account: "db".into(),
        is_registered: true,
        is_ours_to_clean: true,
        controller: controller.into(),
        connected: connected.map(at),
        disconnected: disconnected.map(at),
        ..Entry::default()
    }
}

/// For a replica that started at second 100.
fn step(replica: &str, entry: &Entry, streams: &[Stream]) -> Option<(Timestamp, Step)> {
    next(&rules(replica), &Clock::new(at(100)), entry, holder(entry, streams))
}

#[test]
fn a_proxy_that_moves_keeps_its_entry_in_either_order() {
    let (old, new) = ([stream("db", 200)], [stream("db", 300)]);
    for before in [entry("a", Some(200), None), entry("a", None, Some(301))] {
        assert_eq!(step("b", &before, &new), Some((AT_ONCE, Step::Claim)));
    }
    let moved = entry("b", Some(300), None);
    assert_eq!(step("a", &moved, &old), None, "a stream that is stale reports nothing");
    assert_eq!(step("a", &moved, &[]), Some((at(1800), Step::Delete)));
    assert_eq!(step("b", &moved, &new), Some((AT_ONCE, Step::ReportSuccess)));
}

#[test]
fn a_long_stream_renews_its_entry_before_others_would_delete_it() {
    let streams = [stream("db", 300)];
    let held = Entry { health: Some(Health::new(None)), ..entry("a", Some(300), None) };
    assert_eq!(step("a", &held, &streams), Some((at(2400), Step::Claim)));
    assert_eq!([310, 2400].map(|now| stamp(&streams[0], at(now))), [at(300), at(2340)]);
    let renewed = Entry { connected: Some(at(2340)), ..held };
    assert_eq!(step("a", &renewed, &streams), Some((at(4440), Step::Claim)));
}

#[test]
fn an_entry_that_is_written_by_hand_must_ask_for_checks_and_needs_no_group() {
    let written = Entry { is_registered: false, ..entry("", None, None) };
    assert_eq!(step("a", &written, &[stream("db", 200)]), None);

    let tied = Workload { tie: Tie::Entry("own".into()), ..machine("db", "", "10.0.0.1", "") };
    let key = tied.entry_key().unwrap();
    let entries = [(key.clone(), Entry { is_checked: true, ..written })].into();
    assert_eq!(admit(&rules("a"), &tied, &key, &entries, None), Ok(()));
    let streams = [(key.clone(), vec![Stream { workload: Arc::new(tied), ..stream("db", 200) }])];
    let (clock, served) = (Clock::new(at(100)), ["shop".into()].into());
    let agenda = survey(&rules("a"), &clock, &entries, None, &streams.into(), &served);
    assert_eq!(agenda, [(AT_ONCE, Write { step: Step::Claim, key })]);
}

#[test]
fn an_entry_goes_soon_only_if_this_process_saw_its_proxy_leave() {
    for (entry, expected) in [
        (entry("a", Some(150), None), (AT_ONCE, Step::Release)),
        (entry("a", None, Some(150)), (at(160), Step::Delete)),
        (entry("a", Some(50), None), (at(200), Step::Release)),
        (entry("a", None, Some(50)), (at(200), Step::Delete)),
        (entry("b", None, Some(150)), (at(250), Step::Delete)),
        (entry("b", Some(-5000), None), (at(200), Step::Delete)),
    ] {
        assert_eq!(step("a", &entry, &[]), Some(expected), "{entry:?}");
    }
    let written = Entry { is_registered: false, ..entry("a", None, Some(150)) };
    assert_eq!(step("a", &written, &[]), None);
    let checked = Entry { health: Some(Health::new(None)), ..written };
    assert_eq!(step("a", &checked, &[]), Some((at(160), Step::ForgetHealth)));

    let foreign = entry("b", Some(150), None);
    let ageless = Rules { max_connection_age: None, ..rules("a") };
    assert_eq!(next(&ageless, &Clock::new(at(100)), &foreign, None), None);
    assert_eq!(step("a", &Entry { is_ours_to_clean: false, ..foreign }, &[]), None);
}

#[test]
fn a_long_outage_puts_deletions_off() {
    let (rules, left) = (rules("a"), entry("a", None, Some(150)));
    for (back, expected) in [(141, 160), (155, 255)] {
        let mut clock = Clock::new(at(100));
        clock.note_read(false, at(140), rules.grace);
        clock.note_read(true, at(back), rules.grace);
        assert_eq!(next(&rules, &clock, &left, None), Some((at(expected), Step::Delete)));
    }
}

#[test]
fn a_stream_that_was_never_checked_writes_nothing_for_another_account() {
    let held = Entry { health: Some(Health::new(Some("down"))), ..entry("a", Some(200), None) };
    let own = Stream { health: held.health.clone(), ..stream("db", 200) };
    assert_eq!(step("a", &held, &[own, stream("other", 300)]), Some((at(2300), Step::Claim)));

    let key = crate::mirror::key("shop".into(), "db".into());
    let groups = [(key, Group { account: "db".into(), network: "".into(), is_open: true })].into();
    let creations = |account| {
        let streams = BTreeMap::from_iter((1..=5).map(|host| {
            let workload = machine(account, "db", &format!("10.0.0.{host}"), "");
            let key = workload.entry_key().unwrap();
            (key, vec![Stream { workload: Arc::new(workload), ..stream(account, 200) }])
        }));
        let (clock, served) = (Clock::new(at(100)), ["shop".into()].into());
        survey(&rules("a"), &clock, &Objects::new(), Some(&groups), &streams, &served).len()
    };
    assert_eq!([creations("other"), creations("db")], [0, 2]);
}

#[test]
fn an_entry_has_istiods_name_or_none() {
    let name = |group: &str, address, network| {
        machine("db", group, address, network).entry_key().ok().map(|key| key.name.to_string())
    };
    assert_eq!(name("db", "2001:db8::1", "east").as_deref(), Some("db-2001-db8--1-east"));
    let long = "a".repeat(253);
    assert_eq!(name(&long, "10.0.0.1", ""), Some(format!("{}-10.0.0.1", &long[9..])));
    for (group, address, network) in [
        ("../db", "10.0.0.1", ""),
        ("db", "10.0.0.1", "East/"),
        ("db", "10.0.0.1", &"é".repeat(200)),
        ("db", "10.0.0.1", &"a".repeat(9000)),
        ("db", "0.0.0.0", ""),
        ("db", "::ffff:127.0.0.1", ""),
        ("db", "fe80::1", ""),
    ] {
        assert_eq!(name(group, address, network), None, "{group} {address}");
    }
}

#[test]
fn a_busy_namespace_leaves_room_for_others() {
    let write = |namespace: &str, name: usize| Write {
        step: Step::Claim,
        key: crate::mirror::key(namespace.into(), name.to_string().into()),
    };
    let due = (0..100).map(|name| write("busy", name)).chain([write("quiet", 0)]);
    assert!(fair_share(due).contains(&write("quiet", 0)));
}
