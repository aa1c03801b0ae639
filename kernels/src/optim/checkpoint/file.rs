//! Safetensors files, a tensor at a time, so that the host never holds a whole file.

use std::collections::BTreeMap;
use std::io::{Read, Seek, SeekFrom, Write};

use bytemuck::Pod;
use kernwise::{Error, ErrorKind, Result, bf16};
use miniserde::{Deserialize, Serialize, json};

use super::draft::io_error;
use crate::{invalid, require};

/// The tensor with the CRC-32 of the `params` metadata, and then of each other tensor by name.
const CHECKSUMS: &str = "checksums";
/// The longest header that safetensors' own readers take.
const LONGEST_HEADER: u64 = 100_000_000;

pub trait Element: Pod {
    const DTYPE: &str;

    /// Converts between the host's byte order and safetensors' little-endian one, in either direction.
    fn swap_unless_little_endian(self) -> Self;
}

macro_rules! elements {
    ($($ty:ty: $dtype:literal),*) => {$(
        impl Element for $ty {
            const DTYPE: &str = $dtype;

            fn swap_unless_little_endian(self) -> Self {
                Self::from_ne_bytes(self.to_le_bytes())
            }
        }
    )*};
}

elements!(i64: "I64", f32: "F32", bf16: "BF16", i16: "I16", u8: "U8");

/// A tensor in the header. The fields are optional because `__metadata__` is parsed as one too.
#[derive(Serialize, Deserialize)]
struct Info {
    dtype: Option<String>,
    shape: Option<Vec<usize>>,
    data_offsets: Option<[u64; 2]>,
}

#[derive(Deserialize)]
struct Annotations {
    #[serde(rename = "__metadata__")]
    metadata: Option<BTreeMap<String, String>>,
}

/// Writes a tensor's bytes, and returns their checksum.
type Contents<'a> = Box<dyn FnOnce(&mut dyn Write) -> Result<u32> + 'a>;

/// A tensor to be written.
pub struct Entry<'a> {
    name: String,
    dtype: &'static str,
    width: usize,
    shape: Vec<usize>,
    contents: Contents<'a>,
}

impl<'a> Entry<'a> {
    pub fn new<T: Element>(
        name: String,
        shape: &[usize],
        fetch: impl FnOnce() -> Result<Vec<T>> + 'a,
    ) -> Self {
        let contents = |file: &mut dyn Write| {
            let values = Vec::from_iter(fetch()?.into_iter().map(T::swap_unless_little_endian));
            let bytes = bytemuck::cast_slice(&values);
            file.write_all(bytes).map_err(io_error).map(|()| crc32fast::hash(bytes))
        };
        let (dtype, width, shape) = (T::DTYPE, size_of::<T>(), shape.into());
        Self { name, dtype, width, shape, contents: Box::new(contents) }
    }

    pub fn scalar<T: Element>(name: impl Into<String>, value: T) -> Self {
        Self::new(name.into(), &[], move || Ok(vec![value]))
    }
}

pub fn write(
    file: &mut dyn Write,
    metadata: BTreeMap<&str, String>,
    mut entries: Vec<Entry>,
) -> Result<()> {
    // The widest element types come first, so that every tensor is aligned.
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.width));
    let (mut header, mut end) = (format!(r#"{{"__metadata__":{}"#, json::to_string(&metadata)), 0);
    // The checksums come last, since they are known only then.
    let checksums = Entry::new::<u8>(CHECKSUMS.into(), &[1 + entries.len(), 4], || Ok(Vec::new()));
    for Entry { name, dtype, width, shape, .. } in entries.iter().chain([&checksums]) {
        let start = end;
        end += (shape.iter().product::<usize>() * width) as u64;
        let (dtype, shape) = (Some(dtype.to_string()), Some(shape.clone()));
        let info = Info { dtype, shape, data_offsets: Some([start, end]) };
        header += &format!(",{}:{}", json::to_string(name), json::to_string(&info));
    }
    let mut header = (header + "}").into_bytes();
    header.resize(header.len().next_multiple_of(8), b' ');
    require(header.len() as u64 <= LONGEST_HEADER, || {
        "the names take more than safetensors' 100 MB; split them among optimizers".into()
    })?;

    file.write_all(&[&(header.len() as u64).to_le_bytes(), &header[..]].concat())
        .map_err(io_error)?;
    let sums = entries.into_iter().map(|entry| Ok((entry.name, (entry.contents)(file)?)));
    let sums = sums.collect::<Result<BTreeMap<_, _>>>()?;
    let all =
        [crc32fast::hash(metadata["params"].as_bytes())].into_iter().chain(sums.into_values());
    file.write_all(&Vec::from_iter(all.flat_map(u32::to_le_bytes))).map_err(io_error)
}

/// A file, or bytes in a `Cursor`.
pub trait Source: Read + Seek {}

impl<T: Read + Seek> Source for T {}

pub struct Reader<'a> {
    file: &'a mut dyn Source,
    data_start: u64,
    metadata: BTreeMap<String, String>,
    unread: BTreeMap<String, Info>,
    /// Each tensor's checksum, if the file has them.
    checksums: BTreeMap<String, u32>,
}

impl<'a> Reader<'a> {
    /// Reads the header, and checks it against the file's size. So no claim in it can make this
    /// allocate more than the file holds.
    pub fn open(file: &'a mut dyn Source) -> Result<Self> {
        let cut = |what: &str| invalid(format!("it is cut short: {what}; copy or save it again"));
        let foreign = |why: &str| invalid(format!("it is not a safetensors file: {why}"));
        let size = file
            .seek(SeekFrom::End(0))
            .and_then(|size| file.rewind().map(|()| size))
            .map_err(io_error)?;
        let mut start = [0; 9];
        if size < 9 {
            return Err(cut(&format!("it has only {size} bytes")));
        }
        file.read_exact(&mut start).map_err(io_error)?;
        require(!start.starts_with(b"PK\x03\x04") || start[8] == b'{', || {
            "it is a zip file, such as `torch.save` writes; pass a file that `Optimizer::save` wrote".into()
        })?;
        let [length @ .., opening] = start;
        let length = u64::from_le_bytes(length);
        if opening != b'{' || !(1..=LONGEST_HEADER).contains(&length) {
            return Err(foreign("it does not start with a header of at most 100 MB"));
        }
        if length > size - 8 {
            return Err(cut("it ends inside its header"));
        }
        let mut text = vec![opening; length as usize];
        file.read_exact(&mut text[1..]).map_err(io_error)?;
        let text = str::from_utf8(&text).map_err(|_| foreign("its header is not UTF-8"))?;
        let not_json = |_| foreign("its header is not a JSON object of tensors");
        let Annotations { metadata } = json::from_str(text).map_err(not_json)?;
        let unread: BTreeMap<String, Option<Info>> = json::from_str(text).map_err(not_json)?;
        let tensors = unread.into_iter().filter(|(name, _)| name != "__metadata__");
        let unread = BTreeMap::from_iter(tensors.filter_map(|(name, info)| Some((name, info?))));

        let mut ranges: Vec<_> = unread.values().map(|info| info.data_offsets).collect();
        ranges.sort_unstable();
        let listed = ranges.into_iter().try_fold(0, |reached, range| {
            range.filter(|&[start, end]| start == reached && start <= end).map(|[_, end]| end)
        });
        let listed = listed.ok_or_else(|| foreign("its tensors overlap or leave gaps"))?;
        let data_start = 8 + length;
        match size - data_start {
            held if held < listed => {
                Err(cut(&format!("it has {held} of its {listed} bytes of data")))
            }
            held if held > listed => Err(foreign("it goes on after its last tensor")),
            _ => Ok(Self {
                file,
                data_start,
                metadata: metadata.unwrap_or_default(),
                unread,
                checksums: BTreeMap::new(),
            }),
        }
    }

    pub fn metadata(&self, key: &str) -> Option<&str> {
        self.metadata.get(key).map(String::as_str)
    }

    /// Has each tensor checked as it is read from now on. Returns whether the `params` are whole.
    pub fn read_checksums(&mut self) -> Result<bool> {
        let sums = self.tensor::<u8>(CHECKSUMS, &[self.unread.len(), 4])?;
        let sums =
            sums.ok_or_else(|| invalid(format!("it is damaged: it has no `{CHECKSUMS}`")))?;
        let mut sums = sums.as_chunks().0.iter().copied().map(u32::from_le_bytes);
        let are_params_whole =
            sums.next() == self.metadata("params").map(|it| crc32fast::hash(it.as_bytes()));
        self.checksums = self.unread.keys().cloned().zip(sums).collect();
        Ok(are_params_whole)
    }

    /// Reads a tensor, unless it is absent or has been read already. The shape's product must fit.
    pub fn tensor<T: Element>(&mut self, name: &str, shape: &[usize]) -> Result<Option<Vec<T>>> {
        let Some(info) = self.unread.remove(name) else { return Ok(None) };
        let (len, [start, end]) = (shape.iter().product(), info.data_offsets.unwrap_or_default());
        let is_as_expected = info.dtype.as_deref() == Some(T::DTYPE)
            && info.shape.as_deref() == Some(shape)
            && (len as u64).checked_mul(size_of::<T>() as u64) == Some(end - start);
        require(is_as_expected, || {
            format!("it is damaged: `{name}` should be {} of shape {shape:?}", T::DTYPE)
        })?;
        let no_room = |()| Error::new(ErrorKind::OutOfMemory, format!("no room to read `{name}`"));
        let mut values = bytemuck::try_zeroed_vec(len).map_err(no_room)?;
        self.file.seek(SeekFrom::Start(self.data_start + start)).map_err(io_error)?;
        self.file.read_exact(bytemuck::cast_slice_mut(&mut values)).map_err(io_error)?;
        let is_whole = |&sum: &u32| sum == crc32fast::hash(bytemuck::cast_slice(&values));
        require(self.checksums.get(name).is_none_or(is_whole), || {
            format!("it is damaged: `{name}` does not match its checksum; use another copy")
        })?;
        Ok(Some(values.into_iter().map(T::swap_unless_little_endian).collect()))
    }

    pub fn scalar<T: Element>(&mut self, name: &str) -> Result<Option<T>> {
        Ok(self.tensor(name, &[])?.and_then(|mut values| values.pop()))
    }

    /// The names of the tensors that have not been read.
    pub fn unread(&self) -> impl Iterator<Item = &str> {
        self.unread.keys().map(String::as_str)
    }
}
