//! Keeps the driver's compiled pipelines on disk, a file each. Whatever goes wrong here only costs time.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::file::write_atomically;

const EXTENSION: &str = "pipeline";
const MAX_FILES: usize = 1024;

/// The file of one kernel on one driver: a CRC-32 of the key and the data, then the data.
pub(super) struct CacheFile<'a> {
    folder: &'a Path,
    path: PathBuf,
    key: &'a [u8],
}

impl<'a> CacheFile<'a> {
    /// Two kernels may get the same file, which is harmless: the driver looks a kernel up in the data by itself.
    pub fn new(folder: &'a Path, key: &'a [u8], spirv: &[u32]) -> Self {
        let (driver, kernel) = (crc32fast::hash(key), crc32fast::hash(bytemuck::cast_slice(spirv)));
        CacheFile { folder, path: folder.join(format!("{driver:08x}{kernel:08x}.{EXTENSION}")), key }
    }

    /// Gives nothing unless the data is as the driver gave it, since other bytes may crash the driver.
    pub fn read(&self) -> Vec<u8> {
        let file = fs::read(&self.path).unwrap_or_default();
        let intact = file.split_first_chunk().filter(|(checksum, data)| **checksum == self.checksum(data));
        intact.map(|(_, data)| data.to_vec()).unwrap_or_default()
    }

    pub fn write(&self, data: &[u8]) -> io::Result<()> {
        fs::create_dir_all(self.folder)?;
        write_atomically(&self.path, &[&self.checksum(data), data].concat())?;
        self.prune()
    }

    fn checksum(&self, data: &[u8]) -> [u8; 4] {
        crc32fast::hash(&[self.key, data].concat()).to_le_bytes()
    }

    /// Removes the older half of the files once there are too many.
    fn prune(&self) -> io::Result<()> {
        let paths = fs::read_dir(self.folder)?.flatten().map(|entry| entry.path());
        let mut ours: Vec<_> = paths.filter(|path| path.extension().is_some_and(|found| found == EXTENSION)).collect();
        if ours.len() <= MAX_FILES {
            return Ok(());
        }
        ours.sort_by_cached_key(|path| path.metadata().and_then(|metadata| metadata.modified()).ok());
        ours[..ours.len() / 2].iter().try_for_each(fs::remove_file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stays_bounded_and_leaves_other_files_alone() {
        let folder = tempfile::tempdir().unwrap();
        let other = folder.path().join("notes.txt");
        fs::write(&other, "").unwrap();
        for number in 0..MAX_FILES {
            fs::write(folder.path().join(format!("{number}.{EXTENSION}")), "").unwrap();
        }
        CacheFile::new(folder.path(), b"driver", &[1]).write(b"code").unwrap();
        assert!(other.exists() && fs::read_dir(&folder).unwrap().count() < MAX_FILES);
    }
}
