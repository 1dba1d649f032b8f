//! The flags of istiod that Mizzen accepts and does not act on.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use crate::support::Gap;
use crate::support::Support::{self, Needless, OnlyAs, SafeOnlyAs};

pub(super) const NETWORKS_FILE: &str = "./etc/istio/config/meshNetworks";

const FLAGS: [(&str, Support); 16] = [
    ("clusterRegistriesNamespace", OnlyAs("")),
    ("cniNamespace", Needless),
    ("configDir", SafeOnlyAs("")),
    ("ctrlz_address", Needless),
    ("ctrlz_port", Needless),
    ("kubernetesApiBurst", Needless),
    ("kubernetesApiQPS", Needless),
    ("log_caller", Needless),
    ("log_stacktrace_level", Needless),
    ("log_target", OnlyAs("stderr")),
    ("networksConfig", OnlyAs(NETWORKS_FILE)),
    ("profile", Needless),
    ("registries", SafeOnlyAs("Kubernetes")),
    ("tls-cipher-suites", SafeOnlyAs("")),
    ("tls-min-version", SafeOnlyAs("1.2")),
    ("vklog", Needless),
];

/// Those that were given, each with its value.
pub(super) struct IstiodFlags(Vec<(&'static str, Support, String)>);

impl IstiodFlags {
    pub(super) fn gaps(&self) -> impl Iterator<Item = Gap> {
        self.0.iter().filter_map(|(name, support, value)| support.gap(&format!("--{name}"), value))
    }
}

impl Args for IstiodFlags {
    fn augment_args(command: Command) -> Command {
        command.args(FLAGS.map(|(name, _)| {
            let flag = Arg::new(name).long(name).hide(true);
            if name == "profile" {
                flag.num_args(0..=1).default_missing_value("true")
            } else {
                flag
            }
        }))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for IstiodFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given =
            |(name, support)| Some((name, support, matches.get_one::<String>(name)?.clone()));
        Ok(Self(FLAGS.into_iter().filter_map(given).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
