//! Keeps the index in step with the documents on disk.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use super::index::{Index, PassageId};
use super::passages::{self, Passage};
use crate::assistant::html;
use crate::{ToolContext, ToolError, Workspace};

const MAX_FILE_BYTES: u64 = 4 << 20;
const MAX_TOTAL_BYTES: u64 = 256 << 20;
/// The coarsest clock of a file system. A file this fresh may change again under the same stamp.
const SETTLING_SECONDS: i64 = 2;

#[derive(Default)]
pub(super) struct Library {
    pub(super) index: Index,
    documents: HashMap<OsString, Document>,
}

struct Document {
    /// None, if it has to be read again in any case.
    stamp: Option<Stamp>,
    passages: Vec<PassageId>,
}

/// The inode, the size and the time of the last change, which no program can set back.
type Stamp = (u64, u64, i64, i64);

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Markdown,
    Html,
    Text,
}

struct Found {
    format: Format,
    stamp: Stamp,
}

impl Library {
    pub(super) fn document_count(&self) -> usize {
        self.documents.len()
    }

    /// Reads what is new or changed. Gives the number of files and folders that were left out.
    pub(super) fn refresh(
        &mut self,
        workspace: &Workspace,
        folder: &Path,
        context: &ToolContext,
    ) -> Result<usize, ToolError> {
        let now = jiff::Timestamp::now().as_second();
        let (mut found, mut left_out) = list(folder, context)?;
        let mut stale = Vec::new();
        self.documents.retain(|path, document| {
            let unchanged = found.get(path).is_some_and(|file| Some(file.stamp) == document.stamp);
            if unchanged {
                found.remove(path);
            } else {
                stale.append(&mut document.passages);
            }
            unchanged
        });
        self.index.remove(&stale);
        for (key, Found { format, stamp }) in found {
            if context.cancel.is_cancelled() {
                return Err(ToolError::interrupted());
            }
            let path = Path::new(&key);
            let Some(passages) = read(path, format) else {
                left_out += 1;
                continue;
            };
            let name = path.file_stem().unwrap_or_default().to_string_lossy();
            let passages = self.index.add(&workspace.display(path), &name, passages);
            let (_, _, changed, _) = stamp;
            let stamp = (now.abs_diff(changed) > SETTLING_SECONDS.unsigned_abs()).then_some(stamp);
            self.documents.insert(key, Document { stamp, passages });
        }
        Ok(left_out)
    }
}

/// The documents by their real paths, so that a link neither repeats one nor gets around a rule.
fn list(
    folder: &Path,
    context: &ToolContext,
) -> Result<(HashMap<OsString, Found>, usize), ToolError> {
    let (mut found, mut left_out, mut total) = (HashMap::new(), 0, 0);
    let (mut pending, mut visited) = (vec![folder.to_owned()], HashSet::from([folder.to_owned()]));
    while let Some(folder) = pending.pop() {
        if context.cancel.is_cancelled() {
            return Err(ToolError::interrupted());
        }
        let entries = fs::read_dir(folder).inspect_err(|_| left_out += 1);
        for entry in entries.into_iter().flatten().flatten() {
            let name = entry.file_name();
            if name.as_encoded_bytes().starts_with(b".") || name == "node_modules" {
                continue;
            }
            let real = entry.metadata().and_then(|metadata| match metadata.is_symlink() {
                true => entry.path().canonicalize().and_then(|path| Ok((path.metadata()?, path))),
                false => Ok((metadata, entry.path())),
            });
            let Ok((metadata, path)) = real else { continue };
            let format = format_of(Path::new(&name)).filter(|_| metadata.is_file());
            if format.is_none() && !metadata.is_dir() {
                continue;
            }
            match format {
                _ if context.grant.hides(&path) || context.grant.hides(&entry.path()) => {
                    left_out += 1
                }
                Some(_) if metadata.len() > MAX_FILE_BYTES => left_out += 1,
                Some(format) => {
                    total += metadata.len();
                    found.insert(path.into(), Found { format, stamp: stamp_of(&metadata) });
                }
                None => pending.extend(visited.insert(path.clone()).then_some(path)),
            }
        }
        if total > MAX_TOTAL_BYTES {
            return Err(ToolError::new(
                "The documents are over the limit of 256 MiB in all. Use grep instead.",
            ));
        }
    }
    Ok((found, left_out))
}

fn stamp_of(metadata: &Metadata) -> Stamp {
    (metadata.ino(), metadata.len(), metadata.ctime(), metadata.ctime_nsec())
}

fn format_of(name: &Path) -> Option<Format> {
    match name.extension()?.to_ascii_lowercase().to_str()? {
        "md" | "markdown" | "mdx" => Some(Format::Markdown),
        "html" | "htm" => Some(Format::Html),
        "txt" | "text" | "rst" => Some(Format::Text),
        _ => None,
    }
}

fn read(path: &Path, format: Format) -> Option<Vec<Passage>> {
    let mut bytes = Vec::new();
    fs::File::open(path).ok()?.take(MAX_FILE_BYTES).read_to_end(&mut bytes).ok()?;
    let mut text = html::decode(&bytes, "", format == Format::Html);
    if text.contains('\0') {
        return None;
    }
    if format == Format::Html {
        let page = html::convert(&text, None).ok()?;
        text = match page.title.filter(|_| !page.markdown.starts_with("# ")) {
            Some(title) => format!("# {title}\n\n{}", page.markdown),
            None => page.markdown,
        };
    }
    Some(passages::split(&text, format != Format::Text))
}
