//! File permissions. Where there are no Unix modes, files take the rights of their folder.

pub(super) use platform::{create_private_folder, require_private, set_mode};

pub(super) const PRIVATE: u32 = 0o600;
pub(super) const PUBLIC: u32 = 0o644;

#[cfg(unix)]
mod platform {
    use std::fs::{DirBuilder, File, Permissions};
    use std::io;
    use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
    use std::path::Path;

    use crate::state_folder::Problem;

    /// A folder that exists keeps its mode, unless others could plant keys in it.
    pub(crate) fn create_private_folder(path: &Path) -> Result<(), Problem> {
        DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        if path.metadata()?.mode() & 0o022 == 0 { Ok(()) } else { Err(Problem::FolderExposed) }
    }

    pub(crate) fn require_private(path: &Path) -> Result<(), Problem> {
        if path.metadata()?.mode() & 0o077 == 0 { Ok(()) } else { Err(Problem::KeyExposed) }
    }

    pub(crate) fn set_mode(file: &File, mode: u32) -> io::Result<()> {
        file.set_permissions(Permissions::from_mode(mode))
    }
}

#[cfg(not(unix))]
mod platform {
    use std::path::Path;
    use std::{fs, io};

    use crate::state_folder::Problem;

    pub(crate) fn create_private_folder(path: &Path) -> Result<(), Problem> {
        Ok(fs::create_dir_all(path)?)
    }

    pub(crate) fn require_private(_: &Path) -> Result<(), Problem> {
        Ok(())
    }

    pub(crate) fn set_mode(_: &fs::File, _: u32) -> io::Result<()> {
        Ok(())
    }
}
