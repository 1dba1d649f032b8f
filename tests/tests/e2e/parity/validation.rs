//! Our verdicts beside those of Istio's CRDs and istiod's webhook.

use anyhow::Result;
use mizzen_meshgen::Generator;
use mizzen_testbed::{Bed, Crds, locate};
use serde_json::json;

use super::istiod;
use crate::support::{number_from, shop_cluster_with};
use crate::validation::{cases, kind, try_creating, validating};

#[test]
fn istio_gives_the_same_verdicts() -> Result<()> {
    let mut objects = Vec::from_iter(cases()?.into_iter().map(|(object, _)| object));
    let first = number_from("MIZZEN_FIRST_SEED", 0)?;
    for seed in first..first + number_from("MIZZEN_MESHES", 4)? {
        objects.extend(Generator::new(seed).mesh());
        objects.extend(Generator::new(seed).sidecar_mesh().objects);
    }
    objects.retain(|object| object["apiVersion"].to_string().contains(".istio.io/"));

    Bed::run(async |bed| {
        let cluster = shop_cluster_with(bed, Crds::Folder(locate::shared("corpus/crds")?)).await?;
        let _istiod = validating(bed, &cluster, istiod(&cluster)?).await?;
        let mut accepted = 0;
        for object in &mut objects {
            object["metadata"]["namespace"] = json!("shop");
            let ours =
                object["kind"].as_str().and_then(kind).map(|kind| kind.validate(object).errors);
            let istios = try_creating(&cluster, object).await?;
            assert_eq!(ours == Some(Vec::new()), istios.is_ok(), "{object}\n{ours:?}\n{istios:?}");
            accepted += usize::from(istios.is_ok());
        }
        println!("{} objects, of which both accept {accepted}", objects.len());
        Ok(())
    })
}
