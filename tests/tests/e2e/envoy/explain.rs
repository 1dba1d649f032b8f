//! `mizzen explain` says of random requests, over random meshes, just what real proxies do with them.
//!
//! The proxies are started once, and each mesh replaces the last.

mod cast;
mod meshes;
mod requests;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
use mizzen_explain::{Explanation, Path, Verdict, explain};
use mizzen_mesh::Settings;
use mizzen_source::files::Files;
use mizzen_testbed::{Bed, Program, controllers::endpoint_slice_of, locate};
use mizzen_translate::Pipeline;

use self::{cast::Cast, requests::Trial};
use crate::support::{
    number_from,
    objects::{authorization_policy, service},
    shop_cluster, shop_pod,
};

const REQUESTS_PER_MESH: u64 = 40;
/// So that a way which was not foretold shows too.
const FEWEST_REPEATS: usize = 4;
/// The least likely outcome takes a twentieth of the requests, and so is missed once in a billion.
const MOST_REPEATS: usize = 400;

#[test]
fn agrees_with_sidecars_and_a_gateway() -> Result<()> {
    Bed::run(async |bed| run(bed, false).await)
}

#[test]
fn agrees_with_ztunnels_and_a_waypoint() -> Result<()> {
    Bed::run(async |bed| run(bed, true).await)
}

#[test]
fn reads_a_cluster_that_runs_no_control_plane() -> Result<()> {
    Bed::run(async |bed| {
        let cluster = shop_cluster(bed).await?;
        shop_pod(&cluster, "client", 1).await?;
        let server = shop_pod(&cluster, "server", 2).await?;
        let service = cluster.apply_object(service("server", "")?).await?;
        cluster.apply_object(endpoint_slice_of(&service, &[server.object()])?).await?;
        let explain = Program::new(locate::mizzen()?).args([
            "explain",
            "--from",
            "shop/client",
            "tcp://server:80",
            "--expect",
        ]);
        let expecting =
            |it| explain.clone().args([it]).flag("--kubeconfig", cluster.kubeconfig()).stdout();
        expecting("allow")?;
        cluster.apply_object(authorization_policy("shop", "closed", "{}")?).await?;
        ensure!(expecting("deny")?.contains("AuthorizationPolicy shop/closed"));
        Ok(())
    })
}

async fn run(bed: &Bed, is_ambient: bool) -> Result<()> {
    let first = number_from("MIZZEN_FIRST_SEED", 0)?;
    let meshes = number_from("MIZZEN_REQUESTS", 120)?.div_ceil(REQUESTS_PER_MESH);
    let cast = Cast::start(bed, is_ambient).await?;
    // A stock Envoy lacks Istio's ALPN filter.
    let settings = Settings {
        ambient: is_ambient,
        alpn_filter: false,
        derives_endpoints: true,
        ..Settings::default()
    };
    let mut tally = BTreeMap::<String, usize>::new();
    for seed in first..first + meshes {
        let mut dice = fastrand::Rng::with_seed(seed);
        let objects = meshes::random(&mut dice, &cast)?;
        cast.close_connections();
        cast::write(bed, seed, &objects)?;
        let mut pipeline = Pipeline::new(&settings);
        pipeline.apply(Files::load(settings.installation.clone(), vec![bed.path("config")])?.1);
        let mut trials = Vec::new();
        for _ in 0..REQUESTS_PER_MESH {
            let trial = Trial::random(&mut dice, &cast);
            trials.push((explain(&mut pipeline, &settings, &trial.request)?, trial));
        }
        let mesh = || {
            format!(
                "seed {seed}: {}",
                String::from_iter(objects.iter().map(|it| format!("\n{it}")))
            )
        };
        cast.until_settled(seed).await.with_context(mesh)?;
        for (explanation, trial) in &trials {
            let context = || format!("{:?}\n{explanation}", trial.request);
            compare(&cast, trial, explanation).await.with_context(context).with_context(mesh)?;
        }
        for (explanation, _) in &trials {
            let kinds = explanation.paths.iter().flat_map(|path| &path.hops).map(|hop| hop.kind);
            let kinds = BTreeSet::from_iter(kinds).into_iter().map(|kind| format!("by {kind}"));
            for class in kinds.chain(["requests".into(), explanation.verdict.to_string()]) {
                *tally.entry(class).or_default() += 1;
            }
        }
    }
    println!("{meshes} meshes: {tally:?}");
    ensure!(["allowed", "denied", "fails"].iter().all(|it| tally.contains_key(*it)), "{tally:?}");
    cast.rejected_nothing().await
}

/// Fails at a fate that is not foretold. It sends the request until it has met each.
async fn compare(cast: &Cast, trial: &Trial, explanation: &Explanation) -> Result<()> {
    let mut foretold = BTreeSet::new();
    for path in &explanation.paths {
        let target = path.target.as_deref().unwrap_or_default();
        foretold.extend(path.endpoints.iter().map(|it| format!("200 {} {target}", it.address)));
        match (path.verdict, path.status) {
            (Verdict::Allow, None) => {}
            (Verdict::Deny | Verdict::Fail, None) => drop(foretold.insert("closed".into())),
            (Verdict::Allow, Some(status @ (200 | 301 | 302)))
            | (Verdict::Deny, Some(status @ (200 | 401 | 403 | 502 | 503)))
            | (Verdict::Fail, Some(status @ (404 | 418 | 500 | 503))) => {
                foretold.insert(status.to_string());
            }
            other => bail!("{other:?} is no verdict on these meshes"),
        }
    }
    let mut unseen = foretold.clone();
    for sent in 1..=MOST_REPEATS {
        let fate = trial.send(cast).await?;
        ensure!(foretold.contains(&fate), "its fate was {fate:?}, and not one of {foretold:?}");
        unseen.remove(&fate);
        if sent >= FEWEST_REPEATS
            && (unseen.is_empty() || explanation.paths.iter().any(is_drawn_once))
        {
            return Ok(());
        }
    }
    bail!("it never met {unseen:?}")
}

/// Whether kube-proxy picks the pod for a connection that an Envoy then keeps for later requests.
fn is_drawn_once(path: &Path) -> bool {
    let facts = path.hops.iter().flat_map(|hop| &hop.facts);
    let mut later = facts.skip_while(|fact| fact.topic != "timeout");
    later.any(|fact| fact.topic == "service" && fact.text.starts_with("shop/web,"))
}
