//! Random histories through every operator, checked against plain loops over the same inputs.

use std::collections::BTreeMap;

use fastrand::Rng;
use mizzen_collections::{Builder, Contest, Context, Labels, Panic, Requirement, Selector};

type Scoped<T> = (u8, T);

fn random_labels(rng: &mut Rng) -> Labels {
    let keys = ["a", "b", "c"].into_iter();
    keys.filter_map(|key| Some((key, *["x", "y"].get(rng.usize(..4))?))).collect()
}

fn random_selector(rng: &mut Rng) -> Selector {
    let requirement = (rng.u8(..4) == 0).then(|| Requirement::DoesNotExist("c".into()));
    Selector { labels: random_labels(rng), requirements: requirement.into_iter().collect() }
}

fn pairs(
    items: &BTreeMap<u8, Scoped<Labels>>,
    groups: &BTreeMap<u8, Scoped<Selector>>,
) -> Vec<(u8, u8)> {
    let mut pairs = Vec::new();
    for (&item, (item_scope, labels)) in items {
        for (&group, (group_scope, selector)) in groups {
            if item_scope == group_scope && selector.matches(labels) {
                pairs.push((item, group));
            }
        }
    }
    pairs
}

#[test]
fn every_commit_equals_the_model_and_nothing_is_left_behind() {
    for seed in 0..40 {
        let rng = &mut Rng::with_seed(seed);
        let mut builder = Builder::<Panic>::default();
        let items = builder.input::<u8, Scoped<Labels>>("items");
        let groups = builder.input::<u8, Scoped<Selector>>("groups");
        let by_label =
            builder.label_index("by label", items.collection(), |_, item| Some(item.clone()));
        let by_selector = builder
            .selector_index("by selector", groups.collection(), |_, group| Some(group.clone()));

        // The same pairs from the groups' side, and from the items' side through shared label sets.
        let from_groups = builder.flat_map(
            "from groups",
            groups.collection(),
            Contest::default(),
            move |context, &group, (scope, selector)| {
                context
                    .selected(by_label, scope, selector)
                    .into_iter()
                    .map(|(&item, _)| ((item, group), ()))
                    .collect()
            },
        );
        let kinds = builder.distinct("kinds", items.collection(), |_, item| [item.clone()]);
        let groups_of_kind =
            builder.map("groups of kind", kinds, move |context, (scope, labels), ()| {
                Some(Vec::from_iter(
                    context
                        .selecting(by_selector, scope, labels)
                        .into_iter()
                        .map(|(&group, _)| group),
                ))
            });
        let from_items = builder.flat_map(
            "from items",
            items.collection(),
            Contest::default(),
            move |context, &item, kind| {
                context
                    .get(groups_of_kind, kind)
                    .into_iter()
                    .flatten()
                    .map(|&group| ((item, group), ()))
                    .collect()
            },
        );
        let joined = builder.join("joined", [from_groups, from_items], Contest::default());
        let by_group = builder.index("by group", joined, |&(_, group), ()| [group]);
        let counts = builder.map("counts", groups.collection(), move |context, group, _| {
            Some(context.lookup(by_group, group).len())
        });
        let first_group =
            builder.flat_map("first group", joined, Contest::default(), |_, &(item, group), ()| {
                vec![(item, group)]
            });
        let total = builder.singleton("total", move |context| {
            context.all(counts).iter().map(|(_, count)| **count).sum::<usize>()
        });
        let mut graph = builder.build();
        let empty = Vec::from_iter(graph.commit(|_| ()).sizes());

        let (mut item_model, mut group_model) = (BTreeMap::new(), BTreeMap::new());
        let mut replayed = BTreeMap::new();
        for _ in 0..60 {
            let commit = graph.commit(|inputs| {
                for _ in 0..rng.usize(1..5) {
                    let (key, scope) = (rng.u8(..8), rng.u8(..2));
                    match rng.u8(..6) {
                        0 | 1 => drop(item_model.insert(key, (scope, random_labels(rng)))),
                        2 | 3 => drop(group_model.insert(key, (scope, random_selector(rng)))),
                        4 => drop(item_model.remove(&key)),
                        _ => drop(group_model.remove(&key)),
                    }
                    inputs.set(items, &key, item_model.get(&key).cloned());
                    inputs.set(groups, &key, group_model.get(&key).cloned());
                }
            });
            let expected = pairs(&item_model, &group_model);
            let view = commit.view();
            for collection in [from_groups, from_items, joined] {
                assert_eq!(
                    Vec::from_iter(view.all(collection).into_iter().map(|(pair, ())| *pair)),
                    expected,
                    "seed {seed}"
                );
            }
            assert_eq!(*view.one(total), expected.len(), "seed {seed}");

            for change in commit.changes(first_group) {
                assert_ne!(change.old, change.new, "seed {seed}");
                assert_eq!(replayed.remove(change.key).as_ref(), change.old, "seed {seed}");
                replayed.extend(change.new.map(|group| (*change.key, *group)));
            }
            assert_eq!(replayed, expected.into_iter().rev().collect(), "seed {seed}");
        }

        graph.commit(|inputs| {
            inputs.replace(items, |_| true, []);
            inputs.replace(groups, |_| true, []);
        });
        assert_eq!(Vec::from_iter(graph.sizes()), empty, "seed {seed}");
    }
}

/// Reads of singletons and of a run's own key are kept as bits, of which there are fewer than here.
#[test]
fn only_the_runs_that_made_a_habitual_read_follow_it() {
    for (count, is_exact) in [(4, true), (40, false)] {
        let rng = &mut Rng::with_seed(count);
        let mut builder = Builder::<Panic>::default();
        let choices = builder.input::<u8, u64>("choices");
        let inputs = Vec::from_iter((0..count).map(|_| builder.input::<u8, u32>("numbers")));
        let read = Vec::from_iter(inputs.iter().map(|input| {
            let numbers = input.collection();
            let first = move |context: &Context<'_, Panic>| context.get(numbers, &0).copied();
            (numbers, builder.singleton("first", first))
        }));
        let chosen = builder.map("chosen", choices.collection(), move |context, key, &choice| {
            let (numbers, first) = read[choice as usize];
            Some((context.get(numbers, key).copied(), *context.one(first)))
        });
        let mut graph = builder.build();

        let (mut choice_model, mut model) = (BTreeMap::new(), BTreeMap::new());
        for step in 0..2000 {
            let (key, input) = (rng.u8(..6), rng.u64(..count));
            if rng.u8(..3) == 0 {
                choice_model.insert(key, input);
                graph.commit(|transaction| transaction.insert(choices, key, input));
                continue;
            }
            let number = rng.bool().then_some(step);
            let has_changed = model.insert((input, key), number).flatten() != number;
            let commit = graph.commit(|it| it.set(inputs[input as usize], &key, number));
            for (&key, &choice) in &choice_model {
                let [own, first] = [key, 0].map(|key| model.get(&(choice, key)).copied().flatten());
                assert_eq!(commit.view().get(chosen, &key), Some(&(own, first)));
            }
            let is_reader = |&(&other, &choice): &(&u8, &u64)| {
                has_changed && choice == input && (other == key || key == 0)
            };
            let runs = commit.runs().find(|(name, _)| *name == "chosen").map_or(0, |it| it.1);
            assert!(!is_exact || runs == choice_model.iter().filter(is_reader).count());
        }
    }
}
