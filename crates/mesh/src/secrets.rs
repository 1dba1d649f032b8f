//! What is known of the Secrets and ConfigMaps that hold certificates.
//!
//! `serve` reads them by name, once the graph wants them. Readers of a [`Verdict`] do not run again
//! when a certificate is rotated.

use std::sync::Arc;

use mizzen_api::secret::{ConfigMap, Entry, Flaw, KeyPair, Roots, Secret};
use mizzen_api::{Kind, ObjectKey, ObjectRef};
use mizzen_collections::{Collection, Contest, Text};

use crate::{Builder, ByObject, Config, Context, Objects, Settings};

/// Added to a credential's name, it asks for the roots in place of the key pair.
pub const ROOTS_SUFFIX: &str = "-cacert";

#[derive(Clone, Debug, PartialEq)]
pub enum Verdict {
    Usable,
    /// It has not been read yet, or may not be. Config takes it for usable, and statuses wait.
    Pending,
    Missing,
    /// It has none of the entries that are looked for.
    Lacking(Text),
    /// Its entries do not parse, or do not match.
    Malformed(Text),
}

impl Verdict {
    pub fn problem(&self) -> Option<&str> {
        match self {
            Self::Usable | Self::Pending => None,
            Self::Missing => Some(Flaw::Missing.message()),
            Self::Lacking(problem) | Self::Malformed(problem) => Some(problem),
        }
    }

    fn of<T>(content: &Result<T, Flaw>) -> Self {
        match content {
            Ok(_) => Self::Usable,
            Err(Flaw::Missing) => Self::Missing,
            Err(Flaw::Lacking(problem)) => Self::Lacking((*problem).into()),
            Err(Flaw::Malformed(problem)) => Self::Malformed((*problem).into()),
        }
    }
}

/// Absent while it is pending.
pub type Content<'a, T> = Option<Result<&'a T, Flaw>>;

#[derive(Clone, Copy)]
pub struct Secrets {
    secrets: ByObject<Secret>,
    config_maps: ByObject<ConfigMap>,
    /// On the key pair and on the roots.
    of_secrets: Collection<ObjectKey, (Verdict, Verdict)>,
    of_config_maps: Collection<ObjectKey, Verdict>,
    config: Config,
    are_read_by_name: bool,
}

impl Secrets {
    pub(crate) fn declare(
        builder: &mut Builder,
        settings: &Settings,
        Objects { secrets, config_maps, .. }: Objects,
        config: Config,
    ) -> Self {
        Self {
            secrets,
            config_maps,
            of_secrets: builder.map("secret verdicts", secrets, |_, _, secret: &Arc<Secret>| {
                Some((Verdict::of(&secret.key_pair), Verdict::of(&secret.roots)))
            }),
            of_config_maps: builder
                .map("config map verdicts", config_maps, |_, _, map| Some(Verdict::of(&map.roots))),
            config,
            are_read_by_name: settings.reads_secrets_by_name,
        }
    }

    pub fn key_pair(&self, context: &Context<'_>, secret: &ObjectKey) -> Verdict {
        let known = context.get(self.of_secrets, secret).map(|(key_pair, _)| key_pair);
        self.or_unknown(context, secret, known)
    }

    /// `holder` is a Secret or a ConfigMap.
    pub fn roots(&self, context: &Context<'_>, holder: &ObjectRef) -> Verdict {
        let known = match holder.kind {
            Kind::Secret => context.get(self.of_secrets, &holder.key).map(|(_, roots)| roots),
            _ => context.get(self.of_config_maps, &holder.key),
        };
        self.or_unknown(context, &holder.key, known)
    }

    /// On a ConfigMap as a Gateway's parameters.
    pub fn patches(&self, context: &Context<'_>, map: &ObjectKey) -> Verdict {
        let known = context.get(self.config_maps, map).map(|map| Verdict::of(&map.patches));
        self.or_unknown(context, map, known.as_ref())
    }

    /// Only for a proxy that has been found entitled to it.
    pub fn key_pair_in<'a>(
        &self,
        context: &Context<'a>,
        secret: &ObjectKey,
    ) -> Content<'a, KeyPair> {
        let known = context.get(self.secrets, secret).map(|secret| &secret.key_pair);
        self.or_missing(context, secret, known)
    }

    /// Only for a proxy that has been found entitled to it.
    pub fn pull_credential_in<'a>(
        &self,
        context: &Context<'a>,
        secret: &ObjectKey,
    ) -> Content<'a, Entry> {
        let known = context.get(self.secrets, secret).map(|secret| &secret.pull_credential);
        self.or_missing(context, secret, known)
    }

    pub fn roots_in<'a>(&self, context: &Context<'a>, holder: &ObjectRef) -> Content<'a, Roots> {
        let known = match holder.kind {
            Kind::Secret => context.get(self.secrets, &holder.key).map(|secret| &secret.roots),
            _ => context.get(self.config_maps, &holder.key).map(|map| &map.roots),
        };
        self.or_missing(context, &holder.key, known)
    }

    /// Whether the source is to read this object when it is wanted.
    pub fn is_read_by_name(&self, context: &Context<'_>, key: &ObjectKey) -> bool {
        self.are_read_by_name && self.config.discovers(context, key, &key.namespace)
    }

    fn or_unknown(
        &self,
        context: &Context<'_>,
        key: &ObjectKey,
        known: Option<&Verdict>,
    ) -> Verdict {
        match known {
            Some(verdict) => verdict.clone(),
            None if self.is_read_by_name(context, key) => Verdict::Pending,
            None => Verdict::Missing,
        }
    }

    fn or_missing<'a, T>(
        &self,
        context: &Context<'_>,
        key: &ObjectKey,
        known: Option<&'a Result<T, Flaw>>,
    ) -> Content<'a, T> {
        match known {
            Some(content) => Some(content.as_ref().map_err(|flaw| *flaw)),
            None => (!self.is_read_by_name(context, key)).then_some(Err(Flaw::Missing)),
        }
    }
}

/// The objects that any of `sources` refers to.
pub fn wanted(
    builder: &mut Builder,
    sources: impl Into<Vec<Collection<ObjectRef, ()>>>,
) -> Collection<ObjectRef, ()> {
    builder.join("wanted secrets", sources, Contest::default())
}
