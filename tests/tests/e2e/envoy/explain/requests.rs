//! Random requests, and what really becomes of them.

use std::net::SocketAddr;

use anyhow::Result;
use fastrand::Rng;
use mizzen_explain::Request;
use mizzen_testbed::wait;
use serde_json::json;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpSocket,
};

use super::{
    cast::{APPLICATION_DSCP, Cast, SERVICES},
    meshes::pick,
};

const PATHS: [&str; 20] = [
    "/",
    "/api",
    "/api/",
    "/api/v1/items",
    "/api/v2/items/7",
    "/apiary",
    "/API/v1",
    "/admin",
    "/admin/keys",
    "/admin/keys.json",
    "/admin;x=1",
    "/api/../admin/keys",
    "/api/%2e%2e/admin",
    "/%61dmin/keys",
    "//admin//keys",
    "/admin%2Fkeys",
    "/admin/./keys/.",
    "/api?debug=1",
    "/api/v1/items?page=2&debug",
    "/admin?debug=0&debug=1",
];

pub(super) struct Trial {
    pub(super) request: Request,
    /// The name of a pod, or none of theirs.
    client: &'static str,
    address: SocketAddr,
}

impl Trial {
    pub(super) fn random(dice: &mut Rng, cast: &Cast) -> Self {
        let clients = [
            "front/alice",
            "front/alice",
            "front/alice",
            "shop/bob",
            "shop/bob",
            "shop/legacy",
            "/",
        ];
        let from = pick(dice, clients);
        let client = from.split('/').nth(1).unwrap_or_default();
        let of_service = |position: usize, dice: &mut Rng| {
            let service = &SERVICES[position];
            let (port, _) =
                service.ports[dice.usize(..service.ports.len() + 1) % service.ports.len()];
            let suffix = pick(dice, ["", ".svc", ".svc.cluster.local"]);
            let port_text =
                if port == 80 && dice.bool() { String::new() } else { format!(":{port}") };
            (
                format!("{}.{}{suffix}{port_text}", service.name, service.namespace),
                (service.address, port).into(),
            )
        };
        let (mut via, [.., gateway]) = (None, &SERVICES);
        let (authority, address): (String, SocketAddr) = match dice.u8(..12) {
            0..=4 => of_service(0, dice),
            5 => of_service(1, dice),
            6 => of_service(dice.usize(1..3), dice),
            7 => {
                let pod = cast.host(pick(dice, ["web-v1", "db", "outsider"]));
                let address = SocketAddr::from((pod.address, pick(dice, [8080, 9090])));
                (address.to_string(), address)
            }
            8 if !client.is_empty() => {
                ("ext.example:8080".into(), (cast.outsider.address, 8080).into())
            }
            _ => {
                via = Some("edge/gateway".into());
                let hosts = [
                    "shop.example",
                    "shop.example:80",
                    "SHOP.example",
                    "www.shop.example",
                    "other.example",
                ];
                (pick(dice, hosts).into(), (gateway.address, 80).into())
            }
        };
        let mut headers = Vec::new();
        for (name, values) in [
            ("x-user", ["ann", "bo", "", "anne"]),
            ("x-user", ["ann", "bo", "bo", "cy"]),
            ("X-Team", ["red", "blue", "red", "RED"]),
            ("x-forwarded-for", ["192.0.2.7", "192.0.2.7, 198.51.100.1", "198.51.100.1", "junk"]),
            (
                "origin",
                ["https://shop.example", "https://evil.example", "https://shop.example", "null"],
            ),
            ("access-control-request-method", ["GET"; 4]),
        ] {
            headers.extend(
                (dice.u8(..4) == 0).then(|| (name.to_owned(), pick(dice, values).to_owned())),
            );
        }
        let claims = json!({
            "iss": pick(dice, ["login", "login", "login", "login", "stranger"]),
            "sub": pick(dice, ["ann", "bo"]),
            "aud": pick(dice, [json!("shop"), json!(["bank", "shop"]), json!("https://shop/"), json!("bank")]),
            "groups": pick(dice, [json!(["staff"]), json!(["guests", "staff"]), json!("staff"), json!([])]),
            "scope": pick(dice, ["read", "read write"]),
            "org": {"tier": pick(dice, ["gold", "tin"])},
        });
        let claims = claims.as_object().filter(|_| dice.u8(..5) < 2).cloned();
        match (&claims, dice.u8(..12)) {
            (Some(_), 0..=2) => headers.push(("x-token".into(), "{jwt}".into())),
            (Some(_), _) => headers.push(("authorization".into(), "Bearer {jwt}".into())),
            (None, 0) => headers.push(("authorization".into(), "Bearer junk".into())),
            (None, _) => {}
        }
        let from = if client.is_empty() { cast.outsider.address.to_string() } else { from.into() };
        let request = Request {
            url: format!("http://{authority}{}", pick(dice, PATHS)),
            method: pick(dice, ["GET", "GET", "GET", "POST", "DELETE", "OPTIONS"]).into(),
            from,
            via,
            headers,
            claims,
        };
        Self { request, client, address }
    }

    /// The status, with an application's answer. Or that the connection was closed.
    pub(super) async fn send(&self, cast: &Cast) -> Result<String> {
        let Request { url, method, headers, claims, .. } = &self.request;
        let (authority, path) = url["http://".len()..].split_once('/').unwrap_or_default();
        let mut text = format!("{method} /{path} HTTP/1.1\r\nhost: {authority}\r\n");
        text.extend(headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")));
        text += "content-length: 0\r\n\r\n";
        if let Some(claims) = claims {
            text = text.replace("{jwt}", &cast.issuer.sign(claims)?);
        }
        let socket = cast.host(self.client).within(|| Ok(TcpSocket::new_v4()?))?;
        socket.set_tos_v4(APPLICATION_DSCP << 2)?;
        let mut reply = String::new();
        let exchange = async {
            let mut stream = socket.connect(self.address).await?;
            stream.write_all(text.as_bytes()).await?;
            let mut buffer = [0; 4096];
            while let count @ 1.. = stream.read(&mut buffer).await? {
                reply += &String::from_utf8_lossy(&buffer[..count]);
                if is_whole(&reply) {
                    break;
                }
            }
            std::io::Result::Ok(())
        };
        drop(wait::once("a reply", exchange).await?);
        let status = reply.strip_prefix("HTTP/1.1 ").and_then(|rest| rest.get(..3));
        Ok(match (status, reply.split_once("\r\n\r\n")) {
            (Some("200"), Some((_, body))) if !body.is_empty() => format!("200 {body}"),
            (status, _) => status.unwrap_or("closed").into(),
        })
    }
}

fn is_whole(reply: &str) -> bool {
    reply.split_once("\r\n\r\n").is_some_and(|(head, body)| {
        head.lines().any(|line| line == format!("content-length: {}", body.len()))
    })
}
