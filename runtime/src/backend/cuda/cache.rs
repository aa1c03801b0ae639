//! Compiled kernels on disk, which spare a later process the compiler.
//!
//! An entry holds a checksum, its whole key and the code, and is renamed into place. One that is
//! damaged or is another key's counts as absent, and no failure here is an error.

use std::ffi::OsString;
use std::fs;
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::path::PathBuf;

/// At about 50 kB each. Beyond this, the older half are removed.
const MOST_ENTRIES: usize = 4096;
const EXTENSION: &str = "kernwise";

pub struct Cache(PathBuf);

/// Its algorithm may change between Rust releases, which only empties the cache.
fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(bytes);
    hasher.finish()
}

impl Cache {
    pub fn from_environment() -> Option<Self> {
        Self::from_variables(|name| std::env::var_os(name))
    }

    fn from_variables(get: impl Fn(&str) -> Option<OsString>) -> Option<Self> {
        if let Some(choice) = get("KERNWISE_CACHE") {
            return (!["", "0", "off"].iter().any(|off| choice == *off))
                .then(|| Self(choice.into()));
        }
        let folder = |name| get(name).map(PathBuf::from).filter(|path| path.is_absolute());
        let caches = match cfg!(windows) {
            true => folder("LOCALAPPDATA"),
            false => folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache"))),
        };
        Some(Self(caches?.join("kernwise")))
    }

    fn path(&self, key: &str) -> PathBuf {
        self.0.join(format!("{:016x}.{EXTENSION}", hash(key.as_bytes())))
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let entry = fs::read(self.path(key)).ok()?;
        let (checksum, body) = entry.split_first_chunk()?;
        let code = body.strip_prefix(key.as_bytes())?.strip_prefix(b"\0")?;
        (u64::from_le_bytes(*checksum) == hash(body)).then(|| code.to_vec())
    }

    pub fn put(&self, key: &str, code: &[u8]) {
        let _ = self.write(key, code).and_then(|()| self.trim(MOST_ENTRIES));
    }

    fn write(&self, key: &str, code: &[u8]) -> io::Result<()> {
        let body = [key.as_bytes(), b"\0", code].concat();
        fs::create_dir_all(&self.0)?;
        let mut draft = tempfile::NamedTempFile::new_in(&self.0)?;
        draft.write_all(&[&hash(&body).to_le_bytes(), &body[..]].concat())?;
        draft.persist(self.path(key))?;
        Ok(())
    }

    fn trim(&self, most: usize) -> io::Result<()> {
        let paths = fs::read_dir(&self.0)?.flatten().map(|entry| entry.path());
        let mut paths: Vec<_> =
            paths.filter(|it| it.extension().is_some_and(|it| it == EXTENSION)).collect();
        if paths.len() > most {
            paths.sort_by_cached_key(|path| path.metadata().and_then(|it| it.modified()).ok());
            paths[..paths.len() - most / 2].iter().try_for_each(fs::remove_file)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn new() -> (tempfile::TempDir, Cache) {
        let folder = tempfile::tempdir().unwrap();
        let cache = Cache(folder.path().join("not yet made"));
        (folder, cache)
    }

    #[test]
    fn any_damage_is_a_miss() {
        let (_folder, cache) = new();
        cache.put("key", b"code");
        assert_eq!(cache.get("key").unwrap(), b"code");
        let whole = fs::read(cache.path("key")).unwrap();
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &whole[..at]] {
                fs::write(cache.path("key"), damaged).unwrap();
                assert_eq!(cache.get("key"), None);
            }
        }
        fs::write(cache.path("ke"), whole).unwrap();
        assert_eq!(cache.get("ke"), None);
    }

    #[test]
    fn a_folder_that_cannot_be_written_is_no_error() {
        let (_folder, cache) = new();
        fs::write(&cache.0, "a file").unwrap();
        cache.put("key", b"code");
        assert_eq!(cache.get("key"), None);
    }

    #[test]
    fn writers_at_once_leave_whole_entries() {
        let (_folder, cache) = &new();
        std::thread::scope(|scope| {
            for byte in 0..4 {
                scope.spawn(move || {
                    for _ in 0..50 {
                        cache.put("key", &[byte; 20_000]);
                        let code = cache.get("key").unwrap();
                        assert_eq!(code, [code[0]; 20_000]);
                    }
                });
            }
        });
    }

    #[test]
    fn trimming_removes_only_entries() {
        let (_folder, cache) = new();
        (0..9).for_each(|key| cache.put(&key.to_string(), b"code"));
        fs::write(cache.0.join("other.txt"), "").unwrap();
        cache.trim(8).unwrap();
        assert_eq!(fs::read_dir(&cache.0).unwrap().count(), 5);
        assert!(cache.0.join("other.txt").exists());
    }

    #[test]
    #[cfg(unix)]
    fn the_variable_moves_or_disables_it() {
        let folder = |choice: Option<&str>| {
            let get = |name: &str| match name {
                "KERNWISE_CACHE" => choice.map(Into::into),
                "HOME" => Some("/home/a".into()),
                _ => None,
            };
            Cache::from_variables(get).map(|cache| cache.0)
        };
        assert_eq!(folder(None), Some("/home/a/.cache/kernwise".into()));
        assert_eq!(folder(Some("elsewhere")), Some("elsewhere".into()));
        assert_eq!([folder(Some("off")), folder(Some(""))], [None, None]);
    }
}
