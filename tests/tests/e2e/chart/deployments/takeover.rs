//! Gateways that a real istiod has deployed, handed to Mizzen under either chart, and back.

use anyhow::{Result, ensure};
use mizzen_testbed::{Crds, Node, locate, wait};
use serde_json::{Value, json};

use super::super::{IMAGE, get, istios, items, settled};
use super::names;

const ISTIOD_IMAGE: &str = "registry.istio.io/release/pilot:1.30.3";
const CLASS_LABEL: &str = "gateway.networking.k8s.io/gateway-class-name";
const OBJECTS: &str = "deployments,services,serviceaccounts,hpa,pdb";
/// The Gateways of gateways.yaml that are deployed.
const DEPLOYED: usize = 7;

#[test]
fn with_the_default_values_nothing_rolls() -> Result<()> {
    there_and_back("{}")
}

#[test]
fn with_many_values_nothing_rolls() -> Result<()> {
    there_and_back(include_str!("values.yaml"))
}

fn there_and_back(values: &str) -> Result<()> {
    let programs = vec![("mizzen", locate::mizzen()?), ("pilot", locate::istiod()?)];
    Node::run(programs, async |node| {
        let [_, theirs] = istios::charts()?;
        let values = node.bed.write("values.yaml", values)?;
        let switch = async |chart: &str, image: &str| {
            node.shell(&format!(
                "helm upgrade --install istiod {chart} -n istio-system --reset-values -f {values:?} --wait \
                 --set image={image} --set profile=ambient --set autoscaleEnabled=false --set replicaCount=1 \
                 --set global.hub=registry.istio.io/release --set global.tag=1.30.3"
            ))
            .await?;
            settled(node, image, 1).await
        };
        let theirs = format!("{theirs:?}");
        node.cluster.install_crds(Crds::Folder(locate::shared("corpus/crds")?)).await?;
        node.cluster.apply(include_str!("gateways.yaml")).await?;
        switch(&theirs, ISTIOD_IMAGE).await?;
        wait::until("istiod to deploy them", async || {
            let made = names(node, "replicasets,services").await?;
            ensure!(made.len() == 2 * DEPLOYED, "{made:?}");
            Ok(())
        })
        .await?;
        let before = after_each_is_applied(node).await?;
        // istiod sends its controller version through the status, where the API server drops it.
        // So there is none for Mizzen to write.
        let plain = get(node, "-n shop gateways.gateway.networking.k8s.io plain").await?;
        assert_eq!(plain["metadata"]["annotations"], Value::Null);

        for (chart, image) in [
            (theirs.as_str(), IMAGE),
            ("charts/mizzen --set crds.install=false", IMAGE),
            (&theirs, ISTIOD_IMAGE),
        ] {
            switch(chart, image).await?;
            let after = after_each_is_applied(node).await?;
            for (old, new) in before.iter().zip(&after) {
                ensure!(old == new, "{image} under {chart} made\n{new}\nof\n{old}");
            }
            assert_eq!(after.len(), before.len());
        }
        Ok(())
    })
}

/// Takes a label off each object, so that its return shows that the control plane has applied its
/// own idea of that object. Then gives all that must not change.
async fn after_each_is_applied(node: &Node<'_>) -> Result<Vec<Value>> {
    let managed = format!("-n shop {OBJECTS} -l gateway.istio.io/managed");
    node.shell(&format!("kubectl label {managed} {CLASS_LABEL}-")).await?;
    wait::until("each object to be mended, and to settle", async || {
        let mut lasting = Vec::new();
        for object in items(&get(node, &managed).await?["items"]) {
            let (kind, metadata, status) =
                (&object["kind"], &object["metadata"], &object["status"]);
            let name = &metadata["name"];
            ensure!(metadata["labels"][CLASS_LABEL].is_string(), "{kind} {name} is not mended");
            let is_seen = status["observedGeneration"] == metadata["generation"];
            ensure!(kind != "Deployment" || is_seen, "{name} may yet get a ReplicaSet");
            let address = &status["loadBalancer"]["ingress"];
            ensure!(object["spec"]["type"] != "LoadBalancer" || address.is_array(), "{name} waits");
            let kept = ["uid", "labels", "annotations", "ownerReferences"].map(|it| &metadata[it]);
            lasting.push(json!([kind, name, kept, object["spec"], address]));
        }
        lasting.push(names(node, "replicasets").await?.into());
        Ok(lasting)
    })
    .await
}
