//! The load balancer of a DestinationRule.

use mizzen_api::Concern;
use std::collections::HashSet;

use mizzen_api::names::label;

use crate::field::{Field, distinct};
use crate::formats::{self, DURATION, MILLISECONDS};
use crate::schema::{
    BOOL, INTEGER, NUMBER, Schema, TEXT, TEXTS, UINT32, choice, list, map, message,
};

const MAGLEV_TABLE_LIMIT: i64 = 5_000_011;
const SIZE: Schema = INTEGER.at_least(0);
const ALGORITHMS: [&str; 6] =
    ["UNSPECIFIED", "LEAST_CONN", "RANDOM", "PASSTHROUGH", "ROUND_ROBIN", "LEAST_REQUEST"];

pub(super) const LOAD_BALANCER: Schema = message(&[
    ("simple", choice(&ALGORITHMS)),
    ("consistentHash", CONSISTENT_HASH),
    ("localityLbSetting", LOCALITY),
    ("warmupDurationSecs", DURATION),
    ("warmup", WARMUP),
])
.rule(|balancer| balancer.at_most_one_of(&["simple", "consistentHash"]));

const WARMUP: Schema = message(&[
    ("duration", MILLISECONDS.required()),
    ("minimumPercent", NUMBER.within(0, 100).nullable()),
    ("aggression", NUMBER.at_least(0).nullable().rule(aggression)),
]);

fn aggression(factor: Field<'_>) {
    factor.require(factor.number() >= 1.0, "must be at least 1");
}

const CONSISTENT_HASH: Schema = message(&[
    ("httpHeaderName", TEXT),
    ("httpCookie", COOKIE),
    ("useSourceIp", BOOL),
    ("httpQueryParameterName", TEXT),
    ("ringHash", message(&[("minimumRingSize", SIZE)])),
    ("maglev", message(&[("tableSize", SIZE)]).rule(maglev)),
    ("minimumRingSize", SIZE),
])
.rule(|hash| {
    hash.at_most_one_of(&["httpHeaderName", "httpCookie", "useSourceIp", "httpQueryParameterName"]);
    hash.at_most_one_of(&["ringHash", "maglev"]);
    if hash.get("minimumRingSize").is_filled() {
        hash.get("minimumRingSize").warn_of(Concern::Deprecated, "is deprecated: use ringHash");
        hash.forbid(&["ringHash", "maglev"], "with minimumRingSize");
    }
});

fn maglev(maglev: Field<'_>) {
    let field = maglev.get("tableSize");
    let size = field.integer();
    let is_valid = (1..MAGLEV_TABLE_LIMIT).contains(&size)
        && (2..=size.isqrt()).all(|divisor| size % divisor != 0);
    field.require(is_valid, format_args!("must be a prime below {MAGLEV_TABLE_LIMIT}"));
}

const COOKIE_NAME: Schema =
    TEXT.required().rule(|name| name.require(name.is_filled(), "must not be empty"));

const COOKIE: Schema = message(&[
    ("name", COOKIE_NAME),
    ("path", TEXT),
    ("ttl", TEXT.rule(|span| _ = formats::duration(span))),
    ("attributes", list(&message(&[("name", COOKIE_NAME), ("value", TEXT)]))),
])
.rule(|cookie| distinct(cookie.get("attributes").items().map(|own| own.get("name")), Field::text));

const LOCALITY: Schema = message(&[
    ("distribute", list(&message(&[("from", TEXT), ("to", map(&UINT32))]).rule(distribution))),
    ("failover", list(&message(&[("from", TEXT), ("to", TEXT)]).rule(failover))),
    ("failoverPriority", TEXTS),
    ("enabled", BOOL.nullable()),
])
.rule(|setting| {
    if setting.get("failover").is_filled() {
        setting.forbid(&["distribute"], "with failover");
        for key in setting.get("failoverPriority").items() {
            let is_locality = [label::REGION, label::ZONE, label::SUBZONE].contains(&key.text());
            key.require(!is_locality, "must not be a label of locality when failover is set");
        }
    }
    let sources = setting.get("distribute").items().map(|own| own.get("from"));
    localities(sources.map(|from| (from.text(), from)), |from, problem| from.refuse(problem));
});

fn distribution(distribution: Field<'_>) {
    let shares = distribution.get("to");
    for (_, share) in shares.entries() {
        share.require((1..=100).contains(&share.integer()), "must be from 1 to 100");
    }
    let total: f64 = shares.entries().map(|(_, share)| share.number()).sum();
    shares.require(total == 100.0, "must add up to 100");
    // Istio reads a map in no fixed order, and so refuses these only now and then.
    localities(shares.entries(), |share, problem| share.warn(problem));
}

fn localities<'a>(
    written: impl Iterator<Item = (&'a str, Field<'a>)>,
    after_wildcard: impl Fn(Field<'a>, &str),
) {
    const OVERLAPS: &str = "overlaps another locality";
    let (mut seen, mut enclosing) = (HashSet::new(), HashSet::new());
    for (locality, field) in written {
        let is_valid = locality.splitn(3, '/').all(|part| !part.is_empty())
            && !locality.strip_suffix('*').unwrap_or(locality).contains('*');
        field.require(
            is_valid,
            "must be region/zone/subzone or its start, with `*` only at the end",
        );
        let parents =
            Vec::from_iter(locality.match_indices('/').take(2).map(|(at, _)| &locality[..at]));
        let clashes = seen.contains(locality)
            || enclosing.contains(locality)
            || parents.iter().any(|parent| seen.contains(parent));
        field.require(!clashes, OVERLAPS);
        if seen.contains("*") || parents.iter().any(|parent| seen.contains(&*format!("{parent}/*")))
        {
            after_wildcard(field, OVERLAPS);
        }
        seen.insert(locality);
        enclosing.extend(parents);
    }
}

fn failover(failover: Field<'_>) {
    let (from, to) = (failover.get("from"), failover.get("to"));
    for region in [from, to] {
        region.require(!region.text().contains(['/', '*']), "must be one region");
    }
    to.require(from.text() != to.text(), "must differ from `from`");
}
