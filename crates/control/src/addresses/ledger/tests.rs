use super::*;
use crate::mirror::key;

/// Entries are named `NAMESPACE/NAME`, and are older the lower their name. Only `shop` is in the mesh.
struct Cluster {
    entries: Objects<Entry>,
    ledger: Ledger,
}

impl Cluster {
    fn new(v4_range: &str) -> Self {
        let ranges = [v4_range, "2001:2::/48"].map(|range| range.parse().unwrap());
        Self { entries: Objects::new(), ledger: Ledger::new(ranges) }
    }

    fn put(&mut self, name: &str, mut spec: Value, stored: &[(&str, &str)]) {
        let (namespace, name) = name.split_once('/').unwrap();
        spec.as_object_mut().unwrap().entry("resolution").or_insert(json!("DNS"));
        let stored = stored.iter().map(|(host, value)| json!({"host": host, "value": value}));
        let object = json!({
            "metadata": {"namespace": namespace, "name": name},
            "spec": spec,
            "status": {"addresses": Vec::from_iter(stored)},
        });
        let entry = Entry::of(&serde_json::from_value(object).unwrap());
        self.entries.insert(key(namespace.into(), name.into()), entry);
    }

    /// Makes every write that is due, and describes them.
    fn settle(&mut self) -> Vec<String> {
        let mut writes = Vec::new();
        for key in self.ledger.survey(&self.entries, &["shop".into()].into()) {
            let entry = self.entries.get_mut(&key).unwrap();
            entry.stored = self.ledger.revise(&key, entry).unwrap();
            let pairs = entry.stored.iter().map(|(host, address)| format!(" {host}={address}"));
            writes.push(format!("{}:{}", key.name, String::from_iter(pairs)));
        }
        assert_eq!(self.ledger.survey(&self.entries, &["shop".into()].into()), []);
        writes
    }
}

#[test]
fn only_hosts_that_can_use_an_address_get_one_of_each_family() {
    let mut cluster = Cluster::new("240.240.0.0/16");
    cluster.put("shop/a", json!({"hosts": ["x", "*.y", "x", "z"]}), &[]);
    cluster.put("shop/b", json!({"hosts": ["*.y"], "resolution": "DYNAMIC_DNS"}), &[]);
    cluster.put("shop/c", json!({"hosts": ["x"], "resolution": "NONE"}), &[]);
    cluster.put("shop/d", json!({"hosts": ["x"], "addresses": ["240.240.0.2"]}), &[]);
    cluster.put("other/e", json!({"hosts": ["x"]}), &[]);
    assert_eq!(
        cluster.settle(),
        [
            "a: x=240.240.0.1 x=2001:2::1 z=240.240.0.3 z=2001:2::2",
            "b: *.y=240.240.0.4 *.y=2001:2::3"
        ]
    );
}

#[test]
fn stored_addresses_stay_with_their_hosts_and_are_given_to_nobody_else() {
    let mut cluster = Cluster::new("240.240.0.0/16");
    let stored = [("kept", "10.9.9.9"), ("gone", "240.240.0.7")];
    cluster.put("shop/a", json!({"hosts": ["new", "kept"]}), &stored);
    cluster.put("shop/b", json!({"hosts": "unreadable"}), &[("x", "240.240.0.8")]);
    cluster.put("other/c", json!({"hosts": ["x"]}), &[("x", "240.240.0.9"), ("x", "10.9.9.9")]);
    cluster.put("shop/d", json!({"hosts": ["x"], "resolution": "NONE"}), &[("x", "240.240.0.1")]);
    assert_eq!(cluster.settle(), ["a: new=240.240.0.10 new=2001:2::1 kept=10.9.9.9", "d:"]);
}

#[test]
fn in_a_clash_the_users_address_wins_and_then_the_oldest_entry() {
    let mut cluster = Cluster::new("240.240.0.0/16");
    cluster.put("shop/a", json!({"hosts": ["x"]}), &[("x", "240.240.0.1"), ("x", "2001:2::1")]);
    cluster.put("shop/b", json!({"hosts": ["y"]}), &[("y", "240.240.0.1"), ("y", "2001:2::2")]);
    assert_eq!(cluster.settle(), ["b: y=240.240.0.2 y=2001:2::2"]);
    cluster.put("shop/c", json!({"hosts": ["z"], "addresses": ["2001:2::1"]}), &[]);
    assert_eq!(cluster.settle(), ["a: x=240.240.0.1 x=2001:2::3"]);
}

#[test]
fn a_range_wraps_to_its_free_addresses_and_then_gives_none() {
    let mut cluster = Cluster::new("240.240.0.0/30");
    cluster.put("shop/a", json!({"hosts": ["x"]}), &[("x", "240.240.0.2")]);
    cluster.put("shop/b", json!({"hosts": ["p", "q", "r"]}), &[]);
    assert_eq!(
        cluster.settle(),
        ["b: p=240.240.0.3 p=2001:2::1 q=240.240.0.1 q=2001:2::2 r=2001:2::3"]
    );
}
