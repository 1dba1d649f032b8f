//! A client from a kubeconfig that is not trusted.
//!
//! Whoever writes a remote secret must not get to run a program here, or have a local file sent to a
//! server of theirs. So the client is built from a copy of the fields that can do neither. No message
//! quotes the text, any part of which may be a credential.

use kube::config::{
    AuthInfo, Cluster, Context, KubeConfigOptions, Kubeconfig, NamedAuthInfo, NamedCluster,
    NamedContext,
};
use kube::{Client, Config};
use mizzen_api::yaml;

use crate::cluster::connect;

type Refusal = &'static str;

/// It names no program and no file.
pub(super) struct Vetted(Kubeconfig);

impl Vetted {
    pub(super) fn of(bytes: &[u8]) -> Result<Self, Refusal> {
        let value = str::from_utf8(bytes).ok().and_then(|text| yaml::parse(text).ok());
        let written: Kubeconfig = value
            .and_then(|value| serde_json::from_value(value).ok())
            .ok_or("it is not a kubeconfig")?;
        // Those that are not in use count too, as they do with istiod.
        written.auth_infos.iter().flat_map(|it| &it.auth_info).try_for_each(check_user)?;

        let current = written.current_context.as_ref();
        let context = written.contexts.iter().find(|it| Some(&it.name) == current);
        let Context { cluster, user, .. } =
            context.and_then(|it| it.context.as_ref()).ok_or("it has no current context")?;
        let cluster = written.clusters.iter().find(|it| it.name == *cluster);
        let cluster = cluster.and_then(|it| it.cluster.as_ref());
        let cluster = safe_cluster(cluster.ok_or("its current context names no cluster")?)?;
        let user = written.auth_infos.iter().find(|it| Some(&it.name) == user.as_ref());
        let user = user.and_then(|it| it.auth_info.clone()).unwrap_or_default();
        Ok(Self(only(cluster, safe_user(user)?)))
    }

    pub(super) async fn client(self) -> Result<Client, Refusal> {
        let config = Config::from_custom_kubeconfig(self.0, &KubeConfigOptions::default()).await;
        let mut config = config.or(Err("its certificate-authority-data cannot be read"))?;
        // HTTPS_PROXY is for token keys. This client speaks to no proxy.
        config.proxy_url = None;
        connect(config).or(Err("its token, certificates, key or tls-server-name cannot be used"))
    }
}

fn is_set(field: &Option<String>) -> bool {
    field.as_ref().is_some_and(|text| !text.is_empty())
}

fn check_user(user: &AuthInfo) -> Result<(), Refusal> {
    let refusals = [
        (user.exec.is_some(), "exec is refused, since it runs a program"),
        (
            user.auth_provider.as_ref().is_some_and(|provider| provider.name != "oidc"),
            "an auth-provider other than oidc is refused, since it may run a program",
        ),
        (is_set(&user.token_file), "tokenFile is refused, since it names a local file"),
        (is_set(&user.client_key), "client-key is refused, since it names a local file"),
        (
            is_set(&user.client_certificate),
            "client-certificate is refused, since it names a local file",
        ),
    ];
    refusals.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, refusal)| Err(refusal))
}

fn safe_user(written: AuthInfo) -> Result<AuthInfo, Refusal> {
    let token = match written.auth_provider {
        Some(mut oidc) => {
            Some(oidc.config.remove("id-token").ok_or("its oidc provider has no id-token")?.into())
        }
        None => written.token,
    };
    Ok(AuthInfo {
        token,
        username: written.username,
        password: written.password,
        client_certificate_data: written.client_certificate_data,
        client_key_data: written.client_key_data,
        impersonate: written.impersonate,
        impersonate_groups: written.impersonate_groups,
        ..AuthInfo::default()
    })
}

fn safe_cluster(written: &Cluster) -> Result<Cluster, Refusal> {
    if is_set(&written.certificate_authority) {
        return Err("certificate-authority is refused, since it names a local file");
    }
    if is_set(&written.proxy_url) {
        return Err("proxy-url is not supported");
    }
    // A password in the address would be logged with it.
    let address = written.server.as_ref().and_then(|server| server.parse::<http::Uri>().ok());
    address
        .filter(|address| matches!(address.scheme_str(), Some("https" | "http")))
        .filter(|address| address.authority().is_some_and(|it| !it.as_str().contains('@')))
        .ok_or("its server is not an http or https URL without a user")?;
    Ok(Cluster {
        server: written.server.clone(),
        certificate_authority_data: written.certificate_authority_data.clone(),
        insecure_skip_tls_verify: written.insecure_skip_tls_verify,
        tls_server_name: written.tls_server_name.clone(),
        ..Cluster::default()
    })
}

fn only(cluster: Cluster, user: AuthInfo) -> Kubeconfig {
    let name = || "remote".to_owned();
    let context = Some(Context { cluster: name(), user: Some(name()), ..Default::default() });
    let (cluster, auth_info) = (Some(cluster), Some(user));
    Kubeconfig {
        clusters: vec![NamedCluster { name: name(), cluster, ..Default::default() }],
        auth_infos: vec![NamedAuthInfo { name: name(), auth_info, ..Default::default() }],
        contexts: vec![NamedContext { name: name(), context, ..Default::default() }],
        current_context: Some(name()),
        ..Kubeconfig::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    const SERVER: &str = "server: 'https://127.0.0.1:1'";

    fn vet(cluster: &str, user: &str, spare_user: &str) -> Result<serde_json::Value, Refusal> {
        let text = format!(
            "{{current-context: a, contexts: [{{name: a, context: {{cluster: a, user: a}}}}],
              clusters: [{{name: a, cluster: {{{cluster}}}}}],
              users: [{{name: b, user: {{{spare_user}}}}}, {{name: a, user: {{{user}}}}}]}}"
        );
        Vetted::of(text.as_bytes()).map(|vetted| serde_json::to_value(vetted.0).unwrap())
    }

    #[test]
    fn programs_and_local_files_are_refused_in_any_user() {
        for (user, field) in [
            ("exec: {command: 'true'}", "exec"),
            ("auth-provider: {name: gcp, config: {cmd-path: 'true'}}", "auth-provider"),
            ("token: t, tokenFile: token", "tokenFile"),
            ("client-key: key.pem", "client-key "),
            ("client-certificate: chain.pem", "client-certificate "),
        ] {
            assert!(vet(SERVER, user, "").unwrap_err().contains(field), "{user}");
            assert!(vet(SERVER, "token: t", user).unwrap_err().contains(field), "{user}");
        }
    }

    #[test]
    fn a_cluster_is_a_plain_address_with_its_roots_inline() {
        for (cluster, field) in [
            (&*format!("{SERVER}, certificate-authority: ca.pem"), "certificate-authority"),
            (&format!("{SERVER}, proxy-url: 'http://127.0.0.1:2'"), "proxy-url"),
            ("server: 'https://me:password@127.0.0.1:1'", "server"),
            ("server: 'unix://localhost/api.sock'", "server"),
            ("", "server"),
        ] {
            assert!(vet(cluster, "token: t", "").unwrap_err().contains(field), "{cluster}");
        }
    }

    #[test]
    fn only_known_fields_reach_the_client() {
        let user = |written| vet(SERVER, written, "token: other").unwrap()["users"].take();
        let expected = json!([{"name": "remote", "user": {"token": "t"}}]);
        assert_eq!(user("token: t, tokenFile: '', Exec: {command: 'true'}"), expected);
        let oidc =
            "auth-provider: {name: oidc, config: {id-token: t, idp-certificate-authority: f}}";
        assert_eq!(user(oidc), expected);
    }
}
