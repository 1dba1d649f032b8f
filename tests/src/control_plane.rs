//! A control plane under test: Mizzen or istiod, started with the same flags.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use tokio::net::TcpStream;

use crate::{Bed, Cluster, Process, Program, SYSTEM_NAMESPACE, http};

pub const PLAINTEXT_PORT: u16 = 15010;
pub const TLS_PORT: u16 = 15012;
pub const MONITORING_PORT: u16 = 15014;
pub const WEBHOOK_PORT: u16 = 15017;
pub const HTTP_PORT: u16 = 8080;
/// A name in the certificate that the TLS port presents.
pub const SERVER_NAME: &str = "istiod.istio-system.svc";

/// How to start a control plane. It can be started again after a stop.
#[derive(Clone)]
pub struct Launch {
    program: Program,
    plaintext: bool,
    port_offset: u16,
}

impl Launch {
    pub fn env(self, name: &str, value: impl AsRef<OsStr>) -> Self {
        Self { program: self.program.env(name, value), ..self }
    }

    pub fn args(self, arguments: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        Self { program: self.program.args(arguments), ..self }
    }

    /// Leaves `--grpcAddr` out.
    pub fn without_plaintext(self) -> Self {
        Self { plaintext: false, ..self }
    }

    /// Moves every port up, so that it can run beside another.
    pub fn with_port_offset(self, port_offset: u16) -> Self {
        Self { port_offset, ..self }
    }

    /// Starts it and waits until it is ready.
    pub async fn start(&self, bed: &Bed) -> Result<ControlPlane> {
        let mut plane = self.spawn(bed)?;
        plane.until_ready().await?;
        Ok(plane)
    }

    /// Starts it without waiting. It listens on every address of the bed, so hosts reach it too.
    pub fn spawn(&self, bed: &Bed) -> Result<ControlPlane> {
        let listeners = [
            ("--secureGRPCAddr", TLS_PORT),
            ("--httpAddr", HTTP_PORT),
            ("--monitoringAddr", MONITORING_PORT),
            ("--httpsAddr", WEBHOOK_PORT),
        ];
        let plaintext = self.plaintext.then_some(("--grpcAddr", PLAINTEXT_PORT));
        let mut program = self.program.clone();
        for (flag, port) in listeners.into_iter().chain(plaintext) {
            program = program.flag(flag, format!("0.0.0.0:{}", port + self.port_offset));
        }
        Ok(ControlPlane { process: program.spawn(bed)?, port_offset: self.port_offset })
    }
}

/// A running control plane. Its ports are fixed, so a second one in a bed needs an offset.
pub struct ControlPlane {
    pub process: Process,
    pub port_offset: u16,
}

impl ControlPlane {
    /// `binary discovery` against the cluster, with ambient mode on.
    pub fn discovery(binary: impl Into<PathBuf>, cluster: &Cluster) -> Launch {
        Self::discovery_with(binary, cluster.kubeconfig())
    }

    pub fn discovery_with(binary: impl Into<PathBuf>, kubeconfig: &Path) -> Launch {
        let program = Program::new(binary)
            .args(["discovery"])
            .flag("--kubeconfig", kubeconfig)
            .env("POD_NAMESPACE", SYSTEM_NAMESPACE)
            .env("REVISION", "default")
            .env("PILOT_ENABLE_AMBIENT", "true");
        Launch { program, plaintext: true, port_offset: 0 }
    }

    /// `mizzen serve` on watched files, with no cluster.
    pub fn on_files(binary: impl Into<PathBuf>, config: &Path, state: &Path) -> Launch {
        let program = Program::new(binary)
            .args(["serve"])
            .flag("--config", config)
            .flag("--state-dir", state);
        Launch { program, plaintext: true, port_offset: 0 }
    }

    pub async fn until_ready(&mut self) -> Result<()> {
        let (http_port, tls_port) = (HTTP_PORT + self.port_offset, TLS_PORT + self.port_offset);
        let probe = async || {
            http::get(&format!("http://127.0.0.1:{http_port}/ready")).await?;
            TcpStream::connect(("127.0.0.1", tls_port)).await?;
            Ok(())
        };
        self.process.until_ready(probe).await
    }

    /// Its Prometheus metrics, as text.
    pub async fn metrics(&self) -> Result<String> {
        http::get(&format!("http://127.0.0.1:{}/metrics", MONITORING_PORT + self.port_offset)).await
    }

    /// Sends SIGTERM, and fails unless it exits with status 0.
    pub async fn terminate(self) -> Result<()> {
        let status = self.process.terminate().await?;
        ensure!(status.success(), "the control plane ended with {status}");
        Ok(())
    }
}
