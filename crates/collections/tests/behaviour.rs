//! Each promise of the engine, on a graph small enough to read.

use mizzen_collections::{
    Builder, Change, Commit, Contest, Labels, Panic, Requirement, Selector, text,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Problem(String);

impl From<Panic> for Problem {
    fn from(panic: Panic) -> Self {
        Self(format!("{} {}: {}", panic.collection, panic.key, panic.message))
    }
}

fn runs(commit: Commit<'_, Problem>) -> Vec<(&'static str, usize)> {
    commit.runs().collect()
}

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().copied().collect()
}

#[test]
fn a_diamond_runs_its_last_step_once_and_sees_no_mix_of_old_and_new() {
    let mut builder = Builder::<Problem>::default();
    let numbers = builder.input::<u8, i32>("numbers");
    let negated = builder.map("negated", numbers.collection(), |_, _, number| Some(-number));
    let sums = builder.map("sums", numbers.collection(), move |context, key, number| {
        Some(number + context.get(negated, key)?)
    });
    let mut graph = builder.build();
    graph.commit(|inputs| inputs.insert(numbers, 1, 5));

    let commit = graph.commit(|inputs| inputs.insert(numbers, 1, 7));
    assert_eq!(commit.changes(sums).count(), 0);
    assert_eq!(runs(commit), [("negated", 1), ("sums", 1)]);
}

#[test]
fn a_read_that_missed_is_remembered_after_its_key_has_been_freed() {
    let key = |number: &u8| (text!("name-{number}"), labels(&[("number", &number.to_string())]));
    let mut builder = Builder::<Problem>::default();
    let (askers, named) = (builder.input::<u8, ()>("askers"), builder.input("named"));
    let found = builder.map("found", askers.collection(), move |context, number, ()| {
        context.get(named.collection(), &key(number)).copied()
    });
    let mut graph = builder.build();
    graph.commit(|inputs| (0..100).for_each(|number| inputs.insert(askers, number, ())));

    graph.commit(|inputs| (0..100).for_each(|number| inputs.insert(named, key(&number), ())));
    assert_eq!(graph.view().all(found).len(), 100);
}

#[test]
fn an_equal_result_stops_propagation() {
    let mut builder = Builder::<Problem>::default();
    let numbers = builder.input::<u8, i32>("numbers");
    let parity = builder.map("parity", numbers.collection(), |_, _, number| Some(number % 2));
    builder.map("words", parity, |_, _, parity| Some(parity.to_string()));
    let mut graph = builder.build();
    graph.commit(|inputs| inputs.insert(numbers, 1, 2));

    assert_eq!(runs(graph.commit(|inputs| inputs.insert(numbers, 1, 4))), [("parity", 1)]);
    let there_and_back = graph.commit(|inputs| {
        inputs.remove(numbers, &1);
        inputs.insert(numbers, 1, 4);
        inputs.insert(numbers, 2, 0);
        inputs.remove(numbers, &2);
    });
    assert_eq!(runs(there_and_back), []);
}

#[test]
fn a_read_that_found_nothing_is_repeated_when_the_key_arrives_and_dropped_when_unused() {
    let mut builder = Builder::<Problem>::default();
    let links = builder.input::<u8, u8>("links");
    let targets = builder.input::<u8, &str>("targets");
    let resolved = builder.map("resolved", links.collection(), move |context, _, target| {
        context.get(targets.collection(), target).copied()
    });
    let mut graph = builder.build();
    graph.commit(|inputs| inputs.insert(links, 1, 10));

    let commit = graph.commit(|inputs| inputs.insert(targets, 10, "ten"));
    assert_eq!(
        Vec::from_iter(commit.changes(resolved)),
        [Change { key: &1, old: None, new: Some(&"ten") }]
    );
    drop(commit);

    graph.commit(|inputs| inputs.insert(links, 1, 11));
    assert_eq!(runs(graph.commit(|inputs| inputs.insert(targets, 10, "unread"))), []);
}

#[test]
fn replacing_a_scope_is_one_diff_that_leaves_other_scopes_alone() {
    let mut builder = Builder::<Problem>::default();
    let items = builder.input::<(char, u8), u8>("items");
    let mut graph = builder.build();
    graph.commit(|inputs| {
        inputs.replace(items, |_| true, [(('a', 1), 0), (('a', 2), 0), (('b', 1), 0)])
    });

    let commit = graph
        .commit(|inputs| inputs.replace(items, |key| key.0 == 'a', [(('a', 1), 0), (('a', 3), 0)]));
    let mut changed: Vec<_> = commit
        .changes(items.collection())
        .map(|change| (*change.key, change.new.is_some()))
        .collect();
    changed.sort();
    assert_eq!(changed, [(('a', 2), false), (('a', 3), true)]);
}

#[test]
fn a_contested_key_goes_to_the_runner_up_when_the_winner_leaves() {
    let mut builder = Builder::<Problem>::default();
    let bids = builder.input::<&str, u8>("bids");
    let contest = Contest {
        order: u8::cmp,
        report: |_, winner, loser| Some(Problem(format!("{loser} lost to {winner}"))),
    };
    let best =
        builder.flat_map("best", bids.collection(), contest, |_, _, bid| vec![("prize", *bid)]);
    let mut graph = builder.build();
    graph.commit(|inputs| inputs.replace(bids, |_| true, [("a", 9), ("b", 3)]));
    assert_eq!(graph.view().get(best, &"prize"), Some(&3));
    assert_eq!(Vec::from_iter(graph.diagnostics()), [&Problem("9 lost to 3".into())]);

    graph.commit(|inputs| inputs.remove(bids, &"b"));
    assert_eq!(graph.view().get(best, &"prize"), Some(&9));
    assert_eq!(graph.diagnostics().len(), 0);
}

#[test]
fn a_key_that_moves_between_owners_or_joined_sources_does_not_change() {
    let mut builder = Builder::<Problem>::default();
    let owners = builder.input::<u8, char>("owners");
    let others = builder.input::<char, ()>("others");
    let owned = builder
        .flat_map("owned", owners.collection(), Contest::default(), |_, _, key| vec![(*key, ())]);
    let joined = builder.join("joined", [owned, others.collection()], Contest::default());
    let mut graph = builder.build();
    graph.commit(|inputs| inputs.insert(owners, 2, 'x'));

    assert_eq!(
        graph.commit(|inputs| inputs.replace(owners, |_| true, [(1, 'x')])).changes(owned).count(),
        0
    );
    let commit = graph.commit(|inputs| {
        inputs.remove(owners, &1);
        inputs.insert(others, 'x', ());
    });
    assert_eq!(commit.changes(joined).count(), 0);
}

#[test]
fn a_selector_change_runs_only_what_it_matched_or_matches() {
    let mut builder = Builder::<Problem>::default();
    let items = builder.input::<u32, Labels>("items");
    let selectors = builder.input::<u8, Selector>("selectors");
    let index = builder.selector_index("index", selectors.collection(), |_, selector| {
        Some(((), selector.clone()))
    });
    builder.map("matches", items.collection(), move |context, _, labels| {
        Some(context.selecting(index, &(), labels).len())
    });
    let mut graph = builder.build();
    let item = |number: u32| labels(&[("app", &number.to_string()), ("team", "shared")]);
    graph.commit(|inputs| {
        inputs.replace(items, |_| true, (0..1000).map(|number| (number, item(number))))
    });

    assert_eq!(
        runs(graph.commit(|inputs| inputs.insert(selectors, 0, item(7).into()))),
        [("matches", 1)]
    );
    assert_eq!(
        runs(graph.commit(|inputs| inputs.insert(selectors, 0, item(8).into()))),
        [("matches", 2)]
    );
}

#[test]
fn requirements_follow_kubernetes() {
    let matches = |requirement: Requirement| {
        let selector = Selector { labels: Labels::default(), requirements: [requirement].into() };
        [labels(&[("k", "a")]), labels(&[("k", "b")]), labels(&[])]
            .map(|labels| selector.matches(&labels))
    };
    assert_eq!(matches(Requirement::In("k".into(), ["a".into()].into())), [true, false, false]);
    assert_eq!(matches(Requirement::NotIn("k".into(), ["a".into()].into())), [false, true, true]);
    assert_eq!(matches(Requirement::Exists("k".into())), [true, true, false]);
    assert_eq!(matches(Requirement::DoesNotExist("k".into())), [false, false, true]);
}

#[test]
fn a_diagnostic_is_raised_once_and_stands_until_its_cause_goes() {
    let mut builder = Builder::<Problem>::default();
    let numbers = builder.input::<u8, i32>("numbers");
    builder.map("checked", numbers.collection(), |context, key, number| {
        if *number < 0 {
            context.report(Problem(format!("{key} is negative")));
        }
        Some(())
    });
    let mut graph = builder.build();

    assert_eq!(graph.commit(|inputs| inputs.insert(numbers, 1, -1)).raised().len(), 1);
    assert_eq!(graph.commit(|inputs| inputs.insert(numbers, 1, -2)).raised().len(), 0);
    assert_eq!(graph.diagnostics().len(), 1);
    graph.commit(|inputs| inputs.remove(numbers, &1));
    assert_eq!(graph.diagnostics().len(), 0);
}

#[test]
fn a_panic_costs_one_output_and_mends_when_what_it_read_does() {
    let mut builder = Builder::<Problem>::default();
    let numbers = builder.input::<u8, i32>("numbers");
    let divisors = builder.input::<u8, i32>("divisors");
    let quotients = builder.map_with_fallback(
        "quotients",
        numbers.collection(),
        move |context, key, number| Some(number / context.get(divisors.collection(), key)?),
        |_, _| Some(-1),
    );
    let mut graph = builder.build();
    graph.commit(|inputs| {
        inputs.replace(numbers, |_| true, [(1, 6), (2, 6)]);
        inputs.replace(divisors, |_| true, [(1, 0), (2, 3)]);
    });
    assert_eq!(graph.view().all(quotients), [(&1, &-1), (&2, &2)]);
    assert_eq!(
        Vec::from_iter(graph.diagnostics()),
        [&Problem("quotients 1: attempt to divide by zero".into())]
    );

    graph.commit(|inputs| inputs.insert(divisors, 1, 2));
    assert_eq!(graph.view().get(quotients, &1), Some(&3));
    assert_eq!(graph.diagnostics().len(), 0);
}

#[test]
fn origins_name_the_inputs_that_were_found_and_no_others() {
    let mut builder = Builder::<Problem>::default();
    let orders = builder.input::<u8, char>("orders");
    let prices = builder.input::<char, u32>("prices");
    let taxes = builder.input::<(), u32>("taxes");
    let tax =
        builder.singleton("tax", move |context| context.get(taxes.collection(), &()).copied());
    let totals = builder.flat_map(
        "totals",
        orders.collection(),
        Contest::default(),
        move |context, key, item| {
            vec![(*key, context.get(prices.collection(), item).copied().zip(*context.one(tax)))]
        },
    );
    let joined = builder.join("joined", [totals], Contest::default());
    let mut graph = builder.build();
    graph.commit(|inputs| {
        inputs.replace(orders, |_| true, [(1, 'a'), (2, 'b')]);
        inputs.replace(prices, |_| true, [('a', 5), ('b', 6)]);
        inputs.insert(taxes, (), 1);
    });

    let origins = graph.origins(joined, &2);
    assert_eq!(format!("{origins:?}"), "[orders 2, prices 'b', taxes ()]");
    assert_eq!(origins[1].key::<char>(), Some(&'b'));
}
