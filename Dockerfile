FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
# This uses the profile of `cargo xtask profile`, if there is one.
RUN cargo xtask build && strip target/release/mizzen

# The agent copies its binary to the node as the CNI plugin, so that must not need the node's C library.
FROM build AS build-static
RUN cargo rustc --locked --release --package mizzen --bin mizzen -- -C target-feature=+crt-static \
    && strip target/release/mizzen

# The node agent: docker build --target node. It runs iptables only to remove istio-cni's rules.
FROM debian:bookworm-slim AS node
RUN apt-get update \
    && apt-get install --yes --no-install-recommends iptables netbase nftables \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build-static /source/target/release/mizzen /usr/local/bin/mizzen
ENTRYPOINT ["/usr/local/bin/mizzen"]

# The control plane: glibc, libgcc and the public roots that fetches of token keys need, with no shell.
FROM gcr.io/distroless/cc-debian12
COPY --from=build /source/target/release/mizzen /usr/local/bin/mizzen
# A number, so that the kubelet can check runAsNonRoot.
USER 65532:65532
# istiod's default paths, such as etc/cacerts, start here.
WORKDIR /
ENTRYPOINT ["/usr/local/bin/mizzen"]
