//! The address filter, as a function.

use mizzen_source::keys::AddressFilter;

fn admitted<'a>(filter: &AddressFilter, addresses: &'a str) -> Vec<&'a str> {
    addresses.split(' ').filter(|address| filter.admits(address.parse().unwrap())).collect()
}

#[test]
fn near_addresses_are_refused_in_every_spelling() {
    let near = "127.0.0.1 127.255.0.9 0.0.0.0 0.1.2.3 169.254.169.254 100.100.100.200 :: ::1 fe80::1 febf::1 \
        fd00:ec2::254 ::ffff:127.0.0.1 ::ffff:169.254.169.254 ::169.254.169.254 64:ff9b::a9fe:a9fe";
    assert_eq!(admitted(&AddressFilter::default(), near), [""; 0]);
}

#[test]
fn cluster_and_public_addresses_are_admitted() {
    let others = "10.96.0.7 192.168.1.1 100.64.0.1 203.0.113.5 fd00::7 2001:db8::1 ::ffff:10.0.0.1";
    assert_eq!(admitted(&AddressFilter::default(), others).join(" "), others);
}

#[test]
fn an_allowed_range_opens_only_itself_and_a_blocked_one_wins() {
    let ranges = |list: &[&str]| list.iter().map(|range| range.parse().unwrap()).collect();
    let filter = AddressFilter {
        allowed: ranges(&["127.0.0.0/30"]),
        blocked: ranges(&["127.0.0.2/32", "10.0.0.0/8"]),
    };
    let addresses = "127.0.0.1 127.0.0.2 127.0.0.4 ::1 10.1.1.1 ::ffff:10.1.1.1 172.16.0.1";
    assert_eq!(admitted(&filter, addresses), ["127.0.0.1", "172.16.0.1"]);
}
