//! `mizzen diff` predicts exactly the resources that a running Mizzen then pushes.

use std::collections::{BTreeMap, BTreeSet, btree_map::Entry};
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use fastrand::Rng;
use mizzen_inspect::Dump;
use mizzen_meshgen::{Generator, SidecarMesh, identity};
use mizzen_testbed::{Bed, Program, locate};
use mizzen_wire::type_url::short_name;
use serde_json::{Value, json};

use crate::support::{follower::Follower, number_from, source::Source};

const STEPS: usize = 4;
const AT_ONCE: u64 = 4;
const GATEWAY_API: u64 = 3;
const UNDONE: [&str; 2] = ["sent for nothing", "resent"];
/// It changes with each step, and is of a kind that `wait` takes to concern every proxy.
const MARKER: &str = "referencegrant/istio-system/marker";

/// A type, a name and an action.
type Push = [String; 3];

fn mesh(generator: &mut Generator, seed: u64) -> SidecarMesh {
    let sidecars = generator.sidecar_mesh();
    let plain = match seed % 4 {
        0 => sidecars,
        1 => generator.router_mesh(),
        GATEWAY_API => generator.gateway_api_mesh(["", ""]),
        _ => generator.with_waypoints(sidecars),
    };
    let mut mesh = generator.with_extensions(plain, |_| seed % 8 < 5);
    // A proxy whose listener names an extension config that nothing defines is never in sync.
    let config = json!({"@type": "type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua"});
    let patch = json!({"operation": "ADD", "value": {"name": "shared", "typed_config": config}});
    let lists = mesh.objects.iter_mut().filter_map(|it| it.pointer_mut("/spec/configPatches"));
    for patches in lists.filter(|it| it.to_string().contains("config_discovery")) {
        let definition = json!({"applyTo": "EXTENSION_CONFIG", "patch": patch});
        patches.as_array_mut().into_iter().for_each(|all| all.push(definition.clone()));
    }
    mesh
}

fn manifest(objects: &BTreeMap<[String; 3], Value>, step: usize) -> String {
    let marker = json!({
        "apiVersion": "gateway.networking.k8s.io/v1beta1",
        "kind": "ReferenceGrant",
        "metadata": {"name": "marker", "namespace": "istio-system", "generation": 1 + step},
        "spec": {"from": [], "to": []},
    });
    let items = Vec::from_iter(objects.values().chain([&marker]));
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

/// What has happened to a proxy since it held `before`.
fn observed(follower: &Follower, before: &Dump) -> BTreeSet<Push> {
    let mut state = follower.state();
    let (pushed, after) = (std::mem::take(&mut state.pushed), &state.held);
    let held = before.0.iter().flat_map(|(url, all)| all.keys().map(move |name| (url, name)));
    let all = held.chain(pushed.iter().map(|(url, name)| (url, name)));
    BTreeSet::from_iter(all.filter_map(|(url, name)| {
        let action = match [before, after].map(|dump| dump.0.get(url)?.get(name)) {
            [Some(_), None] => "removed",
            [None, Some(_)] => "added",
            [None, None] => "sent for nothing",
            [old, new] if old != new => "changed",
            _ if pushed.contains(&(url.clone(), name.clone())) => "resent",
            _ => return None,
        };
        Some([short_name(url), name, action].map(str::to_owned))
    }))
}

fn predicted(report: &Value, proxy: &str) -> BTreeSet<Push> {
    let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
    let own = items(&report["audiences"]).into_iter();
    let own = own.filter(|audience| items(&audience["proxies"]).contains(&proxy.into()));
    BTreeSet::from_iter(own.flat_map(|audience| items(&audience["changes"])).map(|change| {
        let [url, name, action] = ["typeUrl", "name", "action"].map(|it| change[it].as_str());
        [url.map(short_name), name, action].map(|text| text.unwrap_or_default().to_owned())
    }))
}

/// Gives every push that it saw.
async fn check(bed: &Bed, seed: u64) -> Result<Vec<Push>> {
    let (mut generator, mut random) = (Generator::new(seed), Rng::with_seed(seed));
    let [first, second] = [(); 2].map(|()| mesh(&mut generator, seed));
    let mut objects =
        BTreeMap::from_iter(first.objects.iter().map(|it| (identity(it), it.clone())));
    let pool = [first.objects, second.objects].concat();
    let (current, proposed) =
        (bed.write("config/mesh.json", manifest(&objects, 0))?, bed.path("proposed.json"));
    let _plane = Source::Files.launch(bed)?.env("PILOT_ENABLE_AMBIENT", "true").start(bed).await?;

    let mizzen = Program::new(locate::mizzen()?).env("PILOT_ENABLE_AMBIENT", "true");
    let wait = mizzen.clone().args(["wait", MARKER, "--at=127.0.0.1"]);
    let mut diff = mizzen.args(["diff", "--prune", "--no-paths", "-ojson"]);
    diff = diff.flag("--file", &proposed).flag("--against", &current);
    let ztunnel = json!({"id": "ztunnel~10.0.255.1~z.istio-system~istio-system.svc.cluster.local"});
    let mut followers = BTreeMap::new();
    for node in first.proxies.iter().chain([&ztunnel]) {
        let name = node["id"].as_str().and_then(|id| id.split('~').nth(2)?.rsplit_once('.'));
        let (pod, namespace) = name.context("a node has no name")?;
        if let Entry::Vacant(entry) = followers.entry(format!("{namespace}/{pod}")) {
            diff = diff.flag("--node", bed.write(format!("{pod}.{namespace}"), node.to_string())?);
            entry.insert(Follower::start(node, 0).await?);
        }
    }
    let accepted = || {
        let output = wait.output()?;
        ensure!(output.status.success(), "{output:?}");
        Ok(())
    };
    accepted()?;

    let mut seen = Vec::new();
    for step in 1..=STEPS {
        for _ in 0..random.usize(1..12) {
            let object = random.choice(&pool).context("no objects")?;
            match random.u8(..4) {
                0 => objects.remove(&identity(object)),
                _ => objects.insert(identity(object), object.clone()),
            };
        }
        fs::write(&proposed, manifest(&objects, step))?;
        let output = diff.output()?;
        let report: Value =
            serde_json::from_slice(&output.stdout).context(format!("{output:?}"))?;
        let before = Vec::from_iter(followers.values().map(|follower| {
            let mut state = follower.state();
            state.pushed.clear();
            state.held.clone()
        }));
        fs::rename(&proposed, &current)?;
        accepted()?;
        for ((proxy, follower), before) in followers.iter().zip(&before) {
            let (mut pushed, predicted) = (observed(follower, before), predicted(&report, proxy));
            // A server builds a Gateway before it has read its Secrets, and takes back what they spoil.
            if seed % 4 == GATEWAY_API {
                pushed.retain(|it| predicted.contains(it) || !UNDONE.contains(&it[2].as_str()));
            }
            let (missed, wrong) = (&pushed - &predicted, &predicted - &pushed);
            ensure!(
                pushed == predicted,
                "step {step}, {proxy}: missed {missed:?}, wrong {wrong:?}"
            );
            seen.extend(pushed);
        }
    }
    Ok(seen)
}

#[test]
fn diff_predicts_exactly_what_is_then_pushed() -> Result<()> {
    let first = number_from("MIZZEN_FIRST_SEED", 0)?;
    let seeds = first..first + number_from("MIZZEN_DIFFED_MESHES", 8)?;
    let run = |lane| {
        let own = seeds.clone().filter(|seed| seed % AT_ONCE == lane);
        let one =
            |seed| Bed::run(async |bed| check(bed, seed).await).context(format!("seed {seed}"));
        own.map(one).collect::<Result<Vec<_>>>()
    };
    let mut counts = BTreeMap::<_, usize>::new();
    thread::scope(|scope| {
        for lane in Vec::from_iter((0..AT_ONCE).map(|lane| scope.spawn(move || run(lane)))) {
            let seen = lane.join().map_err(|_| anyhow!("a lane panicked"))??;
            for [r#type, _, action] in seen.into_iter().flatten() {
                *counts.entry(format!("{type} {action}")).or_default() += 1;
            }
        }
        anyhow::Ok(())
    })?;
    println!("{} pushes were predicted: {counts:?}", counts.values().sum::<usize>());
    for r#type in ["Cluster", "ClusterLoadAssignment", "Listener", "RouteConfiguration", "Address"]
    {
        for action in ["added", "changed", "removed"] {
            ensure!(counts.contains_key(&format!("{type} {action}")), "no {type} was {action}");
        }
    }
    Ok(())
}

#[test]
fn wait_names_the_fault_in_a_file_whose_edits_are_not_taken() -> Result<()> {
    Bed::run(async |bed| {
        let good = manifest(&BTreeMap::new(), 0);
        bed.write("config/mesh.yaml", &good)?;
        let _plane = Source::Files.launch(bed)?.start(bed).await?;
        bed.write("config/mesh.yaml", good + "\n---\nkind: [")?;
        let wait = Program::new(locate::mizzen()?).args(["wait", MARKER, "--at=localhost"]);
        let output = wait.output()?;
        let names_it = String::from_utf8_lossy(&output.stderr).contains("mesh.yaml:3");
        ensure!(output.status.code() == Some(2) && names_it, "{output:?}");
        Ok(())
    })
}
