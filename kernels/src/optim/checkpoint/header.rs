//! A checkpoint's metadata, in every version of the format.

use std::collections::BTreeMap;

use kernwise::{Error, Result};
use miniserde::{Deserialize, Serialize, json};

use super::file::Reader;
use crate::optim::rounding::{Dtype, Precision};
use crate::{invalid, require};

const FORMAT: &str = "kernwise-optimizer";
const VERSION: u32 = 2;

/// A parameter in the file's list. The list keeps the order, on which the norm's last bits depend.
#[derive(Serialize, Deserialize)]
pub struct SavedParam {
    pub name: String,
    pub len: usize,
    pub dtype: Dtype,
    /// The names of the moments that the file has for it.
    pub moments: Vec<String>,
    /// The moments among those that no step has updated, because only other groups use them.
    pub unused: Vec<String>,
    pub shape: Option<Vec<usize>>,
    /// Version 1 lacks these two, and they are then the file's.
    pub rule: Option<String>,
    pub mode: Option<Precision>,
}

pub struct Header {
    pub version: u32,
    pub rule: String,
    pub precision: Precision,
    pub params: Vec<SavedParam>,
}

pub fn damaged(how: &str) -> Error {
    invalid(format!("it is damaged: {how}"))
}

pub fn missing(key: &str) -> Error {
    damaged(&format!("it has no `{key}`"))
}

pub fn metadata(
    rule: &str,
    precision: Precision,
    params: &[SavedParam],
) -> BTreeMap<&'static str, String> {
    BTreeMap::from([
        ("format", FORMAT.into()),
        ("version", VERSION.to_string()),
        ("rule", rule.into()),
        ("mode", precision.name().into()),
        ("params", json::to_string(params)),
    ])
}

impl Header {
    pub fn read(file: &Reader) -> Result<Self> {
        require(file.metadata("format") == Some(FORMAT), || describe_foreign(file))?;
        let field = |key| file.metadata(key).ok_or_else(|| missing(key));
        let version = field("version")?.parse().ok().filter(|&version| version > 0);
        let version = version.ok_or_else(|| damaged("its `version` is not a number from 1"))?;
        require(version <= VERSION, || {
            format!(
                "its format version {version} is newer than this release's {VERSION}; update kernwise"
            )
        })?;
        let precision = match version {
            1 if file.unread().any(|name| name == "seed") => Precision::Compact,
            1 => Precision::Exact,
            _ => json::from_str(&json::to_string(field("mode")?))
                .map_err(|_| damaged("its `mode` is unknown"))?,
        };
        let params = json::from_str(field("params")?);
        let params = params.map_err(|_| damaged("its `params` are not a list of parameters"))?;
        Ok(Self { version, rule: field("rule")?.into(), precision, params })
    }
}

/// Says what a safetensors file of another program seems to be.
fn describe_foreign(file: &Reader) -> String {
    let is_state = |name: &&str| {
        ["exp_avg", "momentum_buffer", "square_avg"].iter().any(|it| name.contains(it))
    };
    match (file.unread().find(is_state), file.unread().next()) {
        (Some(name), _) => format!(
            "it is not a kernwise checkpoint, but another program's optimizer state, with names like \
             PyTorch's, such as `{name}`; copy its tensors in with `set_state`"
        ),
        (None, first) => format!(
            "it is not an optimizer's checkpoint, but a safetensors file {}; pass a file that \
             `Optimizer::save` wrote",
            first.map_or("with no tensors".into(), |name| format!("with tensors such as `{name}`"))
        ),
    }
}
