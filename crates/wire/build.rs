//! Generates Rust for `proto/` and for the part of Envoy's API that Mizzen sends.
//!
//! The types that envoy-types ships keep maps in hash order, so one value has many encodings.
//! Ours use ordered maps, which lets a content hash serve as a version.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use prost::Message;
use prost_types::{FileDescriptorProto, FileDescriptorSet};
use protox::file::{
    ChainFileResolver, DescriptorSetFileResolver, GoogleFileResolver, IncludeFileResolver,
};

/// Rust is generated for these files and all that they import.
const ENVOY_FILES: &str = include_str!("envoy_files.txt");

fn main() -> Result<()> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let envoy_path = envoy_descriptors()?;
    let envoy = fs::read(&envoy_path).with_context(|| format!("reading {envoy_path}"))?;
    let envoy = FileDescriptorSet::decode(envoy.as_slice())?.file;
    let own = compile_own_protos(Path::new("../../proto"), &envoy)?;
    let mut roots: Vec<String> = own.iter().map(|file| file.name().to_owned()).collect();
    roots.extend(ENVOY_FILES.lines().map(str::to_owned));

    let known: BTreeMap<_, _> = own
        .into_iter()
        .chain(envoy)
        .map(|file| {
            (file.name().to_owned(), FileDescriptorProto { source_code_info: None, ..file })
        })
        .collect();
    let mut files = FileDescriptorSet::default();
    let mut seen = BTreeSet::new();
    for root in &roots {
        add_with_imports(root, &known, &mut seen, &mut files.file)?;
    }
    fs::write(out.join("descriptors.bin"), files.encode_to_vec())?;

    // An EnvoyFilter may hold any of the others.
    let (mut all, all_path) = (files.clone(), out.join("all_descriptors.bin"));
    for name in known.keys() {
        add_with_imports(name, &known, &mut seen, &mut all.file)?;
    }
    fs::write(&all_path, all.encode_to_vec())?;
    println!("cargo::metadata=all_descriptors={}", all_path.display());
    // Only these still have the options that constrain their fields.
    println!("cargo::metadata=envoy_descriptors={envoy_path}");

    let mut config = prost_build::Config::new();
    config
        .btree_map(["."])
        .bytes(["."])
        .enable_type_names()
        .type_name_domain(["."], "type.googleapis.com")
        .compile_well_known_types()
        .include_file("packages.rs")
        .service_generator(
            tonic_prost_build::configure().build_transport(false).service_generator(),
        );
    config.compile_fds(files)?;
    Ok(())
}

/// They may import the files in `envoy`.
fn compile_own_protos(
    folder: &Path,
    envoy: &[FileDescriptorProto],
) -> Result<Vec<FileDescriptorProto>> {
    println!("cargo::rerun-if-changed={}", folder.display());
    let mut paths = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let path = entry?.into_path();
        if path.extension().is_some_and(|extension| extension == "proto") {
            paths.push(path);
        }
    }
    let mut files = ChainFileResolver::new();
    files.add(IncludeFileResolver::new(folder.into()));
    files.add(GoogleFileResolver::new());
    files.add(DescriptorSetFileResolver::new(FileDescriptorSet { file: envoy.to_vec() }));
    let mut compiler = protox::Compiler::with_file_resolver(files);
    Ok(compiler.include_imports(true).open_files(paths)?.file_descriptor_set().file)
}

fn envoy_descriptors() -> Result<cargo_metadata::camino::Utf8PathBuf> {
    let metadata = cargo_metadata::MetadataCommand::new().exec()?;
    let package = metadata
        .packages
        .iter()
        .find(|package| package.name == "envoy-types")
        .context("envoy-types is not among the dependencies")?;
    Ok(package.manifest_path.with_file_name("src/generated/types.bin"))
}

fn add_with_imports(
    name: &str,
    known: &BTreeMap<String, FileDescriptorProto>,
    seen: &mut BTreeSet<String>,
    ordered: &mut Vec<FileDescriptorProto>,
) -> Result<()> {
    if seen.insert(name.to_owned()) {
        let file = known.get(name).with_context(|| format!("no descriptor for {name}"))?;
        for import in &file.dependency {
            add_with_imports(import, known, seen, ordered)?;
        }
        ordered.push(file.clone());
    }
    Ok(())
}
