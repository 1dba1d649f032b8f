//! How many roots an account may ask for with no right to show.

use std::ops::Range;

use super::*;

impl World {
    fn ask_for_roots(&mut self, stream: u64, account: &str, numbers: Range<usize>) -> Runs {
        let request = SecretRequest {
            remote_cluster: None,
            proxy: 0,
            namespace: "shop".into(),
            service_account: account.into(),
            may_list_secrets: (account == "trusted").then_some(true),
            names: numbers.map(|number| format!("configmap://bank/m{number}").into()).collect(),
        };
        self.0
            .apply_all([], [], [(stream, Some(mizzen_translate::Requested::Secrets(request)))])
            .runs()
            .collect()
    }

    fn refused(&self, stream: u64) -> usize {
        self.0.graph.view().get(self.0.sds.answers, &stream).unwrap().withheld.len()
    }
}

fn world() -> World {
    World::with(&Settings { reads_secrets_by_name: true, ..Settings::default() }, router(), &[])
}

#[test]
fn the_streams_of_one_account_share_a_thousand_and_the_older_keep_theirs() {
    let mut world = world();
    world.ask_for_roots(0, "greedy", 5000..5600);
    world.ask_for_roots(1, "greedy", 0..600);
    world.ask_for_roots(2, "greedy", 5000..5600);
    assert_eq!([0, 1, 2].map(|stream| world.refused(stream)), [0, 200, 0]);
    assert_eq!(world.wanted().len(), 1000);
    assert!(world.0.graph.diagnostics().any(|it| it.to_string().contains("shop/greedy")));

    world.ask_for_roots(3, "modest", 2000..2001);
    world.ask_for_roots(4, "trusted", 10_000..11_001);
    assert_eq!([3, 4].map(|stream| world.refused(stream)), [0, 0]);

    world.0.apply_all([], [], [(0, None), (2, None)]);
    assert_eq!(world.refused(1), 0);
}

#[test]
fn one_stream_cannot_pass_the_limit_either() {
    let mut world = world();
    world.ask_for_roots(0, "greedy", 0..1003);
    assert_eq!((world.refused(0), world.wanted().len()), (3, 1000));
}

#[test]
fn another_stream_costs_the_same_among_few_of_its_account_and_many() {
    let [few, many] = [2, 200].map(|count| {
        let mut world = world();
        (0..count).for_each(|stream| drop(world.ask_for_roots(stream, "web", 0..1)));
        world.ask_for_roots(count, "web", 0..2)
    });
    assert_eq!(few, many);
}
