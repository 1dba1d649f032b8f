//! Headless Chromium, driven over WebDriver.

use std::{env, fs, os::unix::fs::MetadataExt, path::Path};

use anyhow::{Context, Result, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use http::{Method, Request};
use http_body_util::{BodyExt, Full};
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use mizzen_testbed::{Bed, Process, Program, control_plane::MONITORING_PORT, wait};
use serde_json::{Value, json};

const DEBUGGING_PORT: u16 = 9222;
const DRIVER_PORT: u16 = 9515;
const FLAGS: [&str; 8] = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
];

pub(super) struct Browser {
    session: String,
    _programs: [Process; 2],
}

impl Browser {
    /// The driver attaches to the browser. One that it started would outlive a killed test.
    pub(super) async fn start(bed: &Bed) -> Result<Self> {
        let is_root = fs::metadata("/proc/self")?.uid() == 0;
        let chromium = Program::new("chromium").args(FLAGS).args(is_root.then_some("--no-sandbox"));
        let chromium = chromium
            .flag("--remote-debugging-port", DEBUGGING_PORT.to_string())
            .flag("--user-data-dir", bed.path("chromium"))
            .flag("--window-size", "1200,900")
            .env("HOME", bed.path(""))
            .env("TMPDIR", bed.path(""))
            .args(["about:blank"]);
        let driver = Program::new("chromedriver").flag("--port", DRIVER_PORT.to_string());
        let mut programs = [chromium.spawn(bed)?, driver.spawn(bed)?];
        let probes = [(DEBUGGING_PORT, "json/version"), (DRIVER_PORT, "status")];
        for (program, (port, path)) in programs.iter_mut().zip(probes) {
            let url = format!("http://127.0.0.1:{port}/{path}");
            program.until_ready(async || mizzen_testbed::http::get(&url).await.map(drop)).await?;
        }
        let wanted = json!({"capabilities": {"alwaysMatch": {
            "goog:chromeOptions": {"debuggerAddress": format!("127.0.0.1:{DEBUGGING_PORT}")},
            "goog:loggingPrefs": {"browser": "WARNING"},
        }}});
        let session = call(Method::POST, "session", wanted).await?;
        let session = session["sessionId"].as_str().context("no session")?.to_owned();
        Ok(Self { session, _programs: programs })
    }

    /// At the address that a port-forward gives.
    pub(super) async fn open(&self, path: &str) -> Result<()> {
        let url = format!("http://localhost:{MONITORING_PORT}{path}");
        self.post("url", json!({ "url": url })).await?;
        self.ensure_no_complaints().await
    }

    /// Clicks a link or button that leads to another page, and waits for that.
    pub(super) async fn follow(&self, selector: &str) -> Result<()> {
        self.evaluate("window.isLeft = true", &[]).await?;
        self.click(selector).await?;
        let has_loaded = "!window.isLeft && document.readyState == 'complete'";
        wait::until(selector, async || {
            ensure!(self.evaluate(has_loaded, &[]).await? == true, "the page has not changed");
            Ok(())
        })
        .await?;
        self.ensure_no_complaints().await
    }

    pub(super) async fn click(&self, selector: &str) -> Result<()> {
        self.post(&format!("{}/click", self.element(selector).await?), json!({})).await.map(drop)
    }

    /// Types into the field of this name, in place of what it held.
    pub(super) async fn fill(&self, name: &str, text: &str) -> Result<()> {
        let field = self.element(&format!("[name={name}]")).await?;
        self.post(&format!("{field}/clear"), json!({})).await?;
        self.post(&format!("{field}/value"), json!({ "text": text })).await.map(drop)
    }

    /// What a reader sees in each element that matches, with single spaces.
    pub(super) async fn texts(&self, selector: &str) -> Result<Vec<String>> {
        let script = r"[...document.querySelectorAll(arguments[0])]
            .map(it => it.innerText.replace(/\s+/g, ' ').trim())";
        Ok(serde_json::from_value(self.evaluate(script, &[selector]).await?)?)
    }

    /// Fails unless some element that matches shows all of `parts`.
    pub(super) async fn shows(&self, selector: &str, parts: &[&str]) -> Result<()> {
        let texts = self.texts(selector).await?;
        let is_shown = texts.iter().any(|text| parts.iter().all(|part| text.contains(part)));
        ensure!(is_shown, "no {selector} has {parts:?}: {texts:#?}");
        Ok(())
    }

    pub(super) async fn evaluate(&self, expression: &str, arguments: &[&str]) -> Result<Value> {
        let script = format!("return {expression}");
        self.post("execute/sync", json!({ "script": script, "args": arguments })).await
    }

    /// Saves a picture of the window, if `MIZZEN_SCREENSHOTS` names a folder.
    pub(super) async fn screenshot(&self, name: &str) -> Result<()> {
        let Some(folder) = env::var_os("MIZZEN_SCREENSHOTS") else { return Ok(()) };
        let path = format!("session/{}/screenshot", self.session);
        let picture = call(Method::GET, &path, Value::Null).await?;
        let picture = BASE64_STANDARD.decode(picture.as_str().context("no picture")?)?;
        Ok(fs::write(Path::new(&folder).join(format!("{name}.png")), picture)?)
    }

    /// What the console has gained, such as a breach of the security policy or a failed load.
    pub(super) async fn complaints(&self) -> Result<Vec<Value>> {
        Ok(serde_json::from_value(self.post("se/log", json!({"type": "browser"})).await?)?)
    }

    async fn ensure_no_complaints(&self) -> Result<()> {
        let complaints = self.complaints().await?;
        ensure!(complaints.is_empty(), "the browser complains: {complaints:#?}");
        Ok(())
    }

    /// A selector that starts with `//` is an XPath, and any other is CSS.
    async fn element(&self, selector: &str) -> Result<String> {
        let using = if selector.starts_with("//") { "xpath" } else { "css selector" };
        let found = self.post("element", json!({ "using": using, "value": selector })).await?;
        let id = found.as_object().and_then(|it| it.values().next()?.as_str());
        Ok(format!("element/{}", id.context("no element")?))
    }

    async fn post(&self, command: &str, body: Value) -> Result<Value> {
        call(Method::POST, &format!("session/{}/{command}", self.session), body).await
    }
}

async fn call(method: Method, path: &str, body: Value) -> Result<Value> {
    let body = if body.is_null() { String::new() } else { body.to_string() };
    let request = Request::builder().method(method);
    let request = request.uri(format!("http://127.0.0.1:{DRIVER_PORT}/{path}"));
    let client = Client::builder(TokioExecutor::new()).build_http();
    let response = client.request(request.body(Full::<bytes::Bytes>::from(body))?).await?;
    let is_success = response.status().is_success();
    let mut answer: Value = serde_json::from_slice(&response.collect().await?.to_bytes())?;
    ensure!(is_success, "{path}: {}", answer["value"]["message"]);
    Ok(answer["value"].take())
}
