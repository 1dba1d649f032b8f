//! The application protocol of a port.

/// Ports whose servers speak first, so that sniffing would hang.
const SERVER_FIRST_PORTS: [u16; 4] = [25, 53, 3306, 27017];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Protocol {
    /// Not declared, or not one that Istio knows.
    #[default]
    Unknown,
    Grpc,
    GrpcWeb,
    Http,
    Http2,
    HttpProxy,
    Https,
    Mongo,
    MySql,
    Redis,
    Tcp,
    Tls,
    Udp,
}

impl Protocol {
    /// Reads the `protocol` of an Istio port.
    pub fn parse(name: &str) -> Self {
        match name.to_ascii_lowercase().as_str() {
            "grpc" => Self::Grpc,
            "grpc-web" => Self::GrpcWeb,
            "http" => Self::Http,
            "http2" => Self::Http2,
            "http_proxy" => Self::HttpProxy,
            "https" => Self::Https,
            "mongo" => Self::Mongo,
            "mysql" => Self::MySql,
            "redis" => Self::Redis,
            "tcp" => Self::Tcp,
            "tls" => Self::Tls,
            "udp" => Self::Udp,
            _ => Self::Unknown,
        }
    }

    /// As Istio spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Unknown => "UnsupportedProtocol",
            Self::Grpc => "GRPC",
            Self::GrpcWeb => "GRPC-Web",
            Self::Http => "HTTP",
            Self::Http2 => "HTTP2",
            Self::HttpProxy => "HTTP_PROXY",
            Self::Https => "HTTPS",
            Self::Mongo => "Mongo",
            Self::MySql => "MySQL",
            Self::Redis => "Redis",
            Self::Tcp => "TCP",
            Self::Tls => "TLS",
            Self::Udp => "UDP",
        }
    }

    pub fn is_http2(self) -> bool {
        matches!(self, Self::Grpc | Self::GrpcWeb | Self::Http2)
    }

    pub fn is_http(self) -> bool {
        self.is_http2() || matches!(self, Self::Http | Self::HttpProxy)
    }

    /// Infers the protocol of a Kubernetes port from its `appProtocol` or, with none, its name.
    pub(crate) fn infer(hint: &str, port: u16) -> Self {
        let hinted = match hint {
            "kubernetes.io/h2c" => Self::Http2,
            "kubernetes.io/ws" => Self::Http,
            "kubernetes.io/wss" => Self::Https,
            _ if hint.to_ascii_lowercase().starts_with("grpc-web") => Self::GrpcWeb,
            _ => Self::parse(hint.split('-').next().unwrap_or(hint)),
        };
        if hinted == Self::Unknown && SERVER_FIRST_PORTS.contains(&port) {
            Self::Tcp
        } else {
            hinted
        }
    }
}
