//! A real etcd and kube-apiserver. No controller and no kubelet runs: the caller plays them, or
//! uses a [`Node`](crate::Node).

mod faults;
mod remote;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use k8s_openapi::api::{
    authentication::v1::TokenRequest,
    core::v1::{ConfigMap, Pod, ServiceAccount},
};
use kube::{Api, Client, Config, api::PostParams, config::Kubeconfig};
use serde_json::{Value, json};
use tokio::net::TcpStream;

use crate::{Bed, Process, Program, http, locate, wait};

/// etcd's plaintext client port. The API server keeps its objects under `/registry`.
pub const ETCD_URL: &str = "http://127.0.0.1:2379";
/// The control plane's namespace, which every cluster has from the start.
pub const SYSTEM_NAMESPACE: &str = "istio-system";

pub(crate) const API_SERVER_ADDRESS: &str = "127.0.0.1:6443";
pub(crate) const CERTIFICATE: &str = "api-server/apiserver.crt";
pub(crate) const ISSUER: &str = "https://kubernetes.default.svc.cluster.local";
pub(crate) const SERVICE_RANGE: &str = "10.96.0.0/16";
const ADMIN_TOKEN: &str = "test-bed-admin";

/// Where one of a bed's clusters is, by its number. The constants above are those of number 0.
#[derive(Clone, Copy)]
struct Site(u8);

impl Site {
    fn etcd_url(self, offset: u16) -> String {
        format!("http://127.0.0.1:{}", 2379 + 10 * u16::from(self.0) + offset)
    }

    fn port(self) -> u16 {
        6443 + u16::from(self.0)
    }

    /// The name of a scratch file.
    fn file(self, name: &str) -> String {
        if self.0 == 0 { name.to_owned() } else { format!("cluster-{}/{name}", self.0) }
    }
}

pub struct Cluster {
    site: Site,
    client: Client,
    kubeconfig: PathBuf,
    api_server: Process,
    api_server_program: Program,
    _etcd: Process,
}

impl Cluster {
    pub async fn start(bed: &Bed) -> Result<Self> {
        Self::start_with(bed, &[]).await
    }

    /// Starts a cluster whose API server also gets `flags`.
    pub async fn start_with(bed: &Bed, flags: &[&str]) -> Result<Self> {
        Self::start_at(bed, Site(0), flags).await
    }

    async fn start_at(bed: &Bed, site: Site, flags: &[&str]) -> Result<Self> {
        // It refuses pods until a controller has made their namespace's default account.
        let program =
            api_server_at(bed, site)?.args(["--disable-admission-plugins=ServiceAccount"]);
        Self::launch_at(bed, site, program.args(flags)).await
    }

    pub(crate) async fn launch(bed: &Bed, api_server_program: Program) -> Result<Self> {
        Self::launch_at(bed, Site(0), api_server_program).await
    }

    async fn launch_at(bed: &Bed, site: Site, api_server_program: Program) -> Result<Self> {
        let (mut etcd, health) = (etcd(bed, site)?.spawn(bed)?, site.etcd_url(0) + "/health");
        etcd.until_ready(async || http::get(&health).await.map(drop)).await?;

        let mut api_server = api_server_program.spawn(bed)?;
        // It writes its certificate before it serves.
        let certificate = bed.path(site.file(CERTIFICATE));
        let key = certificate.with_extension("key");
        api_server
            .until_ready(async || {
                TcpStream::connect(("127.0.0.1", site.port())).await?;
                Ok(key.metadata().map(drop)?)
            })
            .await?;

        let kubeconfig =
            bed.write(site.file("kubeconfig"), admin_kubeconfig(site, &certificate))?;
        let parsed = Kubeconfig::read_from(&kubeconfig)?;
        let client =
            Config::from_custom_kubeconfig(parsed, &Default::default()).await?.try_into()?;
        let mut cluster =
            Self { site, client, kubeconfig, api_server, api_server_program, _etcd: etcd };
        cluster.until_ready().await?;
        cluster.create_namespace(SYSTEM_NAMESPACE).await?;
        Ok(cluster)
    }

    /// A client with every right.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// A kubeconfig file with every right.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// A kubeconfig file with only the rights that RBAC gives to `user`.
    pub fn kubeconfig_as(&self, bed: &Bed, user: &str) -> Result<PathBuf> {
        let mut config: Value = serde_json::from_slice(&fs::read(&self.kubeconfig)?)?;
        config["users"][0]["user"]["as"] = json!(user);
        bed.write(self.site.file(&format!("kubeconfig-{user}")), config.to_string())
    }

    /// That of its etcd's plaintext client port.
    pub fn etcd_url(&self) -> String {
        self.site.etcd_url(0)
    }

    pub fn stop_api_server(&mut self) {
        self.api_server.kill();
    }

    /// Kills the API server and starts another on the same etcd, with an empty watch cache.
    pub async fn restart_api_server(&mut self, bed: &Bed) -> Result<()> {
        self.api_server.kill();
        self.api_server = self.api_server_program.spawn(bed)?;
        self.until_ready().await
    }

    /// A token that proxies can present to the control plane, bound to `pod` if one is given.
    pub async fn token(&self, namespace: &str, account: &str, pod: Option<&str>) -> Result<String> {
        self.token_for_audience("istio-ca", namespace, account, pod).await
    }

    /// Creates the service account too, if it is missing.
    pub async fn token_for_audience(
        &self,
        audience: &str,
        namespace: &str,
        account: &str,
        pod: Option<&str>,
    ) -> Result<String> {
        let metadata = json!({"name": account, "namespace": namespace});
        self.apply_object(
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        )
        .await?;

        let mut spec = json!({"audiences": [audience], "expirationSeconds": 12 * 3600});
        if let Some(name) = pod {
            let uid =
                Api::<Pod>::namespaced(self.client(), namespace).get(name).await?.metadata.uid;
            spec["boundObjectRef"] =
                json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid});
        }
        let request: TokenRequest = serde_json::from_value(json!({"metadata": {}, "spec": spec}))?;
        let granted = Api::<ServiceAccount>::namespaced(self.client(), namespace)
            .create_token_request(account, &PostParams::default(), &request)
            .await?;
        let granted = serde_json::to_value(granted)?;
        Ok(granted["status"]["token"].as_str().context("no token was granted")?.to_owned())
    }

    /// The mesh's root certificate in PEM, once a control plane has published it in `namespace`.
    pub async fn root_certificate(&self, namespace: &str) -> Result<String> {
        let config_maps = Api::<ConfigMap>::namespaced(self.client(), namespace);
        wait::until(&format!("the root certificate in {namespace}"), async || {
            let data = config_maps.get("istio-ca-root-cert").await?.data;
            data.and_then(|mut data| data.remove("root-cert.pem")).context("no root-cert.pem")
        })
        .await
    }

    /// How many list requests (one for each page) this API server has answered for `plural`.
    pub async fn lists_served(&self, plural: &str) -> Result<f64> {
        let labels = [&format!(",resource=\"{plural}\""), "verb=\"LIST\"", "code=\"200\""];
        Ok(http::metric(&get(&self.client, "/metrics").await?, "apiserver_request_total", &labels))
    }

    async fn until_ready(&mut self) -> Result<()> {
        let client = self.client();
        let probe = async || {
            get(&client, "/readyz").await?;
            // What every cluster starts with comes a moment after readiness.
            get(&client, "/api/v1/namespaces/default/services/kubernetes").await.map(drop)
        };
        self.api_server.until_ready(probe).await
    }
}

async fn get(client: &Client, path: &str) -> Result<String> {
    Ok(client.request_text(::http::Request::get(path).body(Vec::new())?).await?)
}

fn etcd(bed: &Bed, site: Site) -> Result<Program> {
    Ok(Program::new(locate::tool("etcd")?)
        .flag("--data-dir", bed.path(site.file("etcd")))
        .flag("--listen-client-urls", site.etcd_url(0))
        .flag("--advertise-client-urls", site.etcd_url(0))
        .flag("--listen-peer-urls", site.etcd_url(1))
        .flag("--quota-backend-bytes", (8_u64 << 30).to_string())
        // A lone member starts sooner with a short election.
        .args(["--heartbeat-interval=20", "--election-timeout=100"])
        .args(["--logger=zap", "--log-level=error"]))
}

pub(crate) fn api_server(bed: &Bed) -> Result<Program> {
    api_server_at(bed, Site(0))
}

fn api_server_at(bed: &Bed, site: Site) -> Result<Program> {
    let signing_key = rcgen::KeyPair::generate()?;
    let users = format!("{ADMIN_TOKEN},admin,admin,system:masters\n");
    Ok(Program::new(locate::tool("kube-apiserver")?)
        .flag("--etcd-servers", site.etcd_url(0))
        .flag("--secure-port", site.port().to_string())
        .flag("--cert-dir", bed.path(site.file("api-server")))
        .flag("--token-auth-file", bed.write(site.file("api-server/users.csv"), users)?)
        .flag(
            "--service-account-signing-key-file",
            bed.write(site.file("api-server/accounts.key"), signing_key.serialize_pem())?,
        )
        .flag(
            "--service-account-key-file",
            bed.write(site.file("api-server/accounts.pub"), signing_key.public_key_pem())?,
        )
        .flag("--service-account-issuer", ISSUER)
        .flag("--service-cluster-ip-range", format!("10.{}.0.0/16", 96 + site.0))
        .args([
            "--authorization-mode=RBAC",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--allow-privileged",
        ]))
}

fn admin_kubeconfig(site: Site, certificate: &Path) -> String {
    let server = format!("https://127.0.0.1:{}", site.port());
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "bed", "cluster": {"server": server, "certificate-authority": certificate}}],
        "users": [{"name": "admin", "user": {"token": ADMIN_TOKEN}}],
        "contexts": [{"name": "bed", "context": {"cluster": "bed", "user": "admin"}}],
        "current-context": "bed",
    })
    .to_string()
}
