//! Decides which paths a command may write, which it may not even rename, and which it cannot read.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::caches::Caches;
use super::git::Repository;
use super::holder::SHARED_MEMORY;
use crate::path_pattern::PathPattern;
use crate::{Confinement, Grant, ShellSettings, Workspace};

/// What configures the agent, in each of the project's folders.
const PROJECT_SETTINGS: [&str; 2] = [".agent", ".mcp.json"];

/// The session's folders. Their links are followed once, before any command could plant one.
pub(super) struct Places {
    project: Vec<PathBuf>,
    temp: PathBuf,
    writable_roots: Vec<PathBuf>,
    protected: Vec<PathBuf>,
    caches: Caches,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    ReadOnly,
    Writable,
}

/// The default lets nothing be written.
#[derive(Default)]
pub(super) struct Layout {
    /// Each differs from what it lies in, and comes after it.
    pub(super) layers: BTreeMap<PathBuf, Access>,
    /// The folders and links on the way to what is guarded: renaming one would shake the guard off.
    pub(super) pinned: BTreeSet<PathBuf>,
    pub(super) hidden: Vec<PathBuf>,
    /// Root must be refused a hidden folder, not see it empty: git would take its files for deleted.
    pub(super) modes_bind_root: bool,
}

impl Places {
    pub(super) fn new(workspace: &Workspace, settings: &ShellSettings) -> Self {
        let roots = workspace.roots();
        let own = roots.iter().flat_map(|root| PROJECT_SETTINGS.map(|name| root.join(name)));
        let given = settings.protected.iter().flat_map(|path| {
            // Both as it is named, for the links on the way, and with `~` expanded.
            [workspace.cwd().join(path), workspace.resolve(path)]
        });
        Self {
            project: roots.to_vec(),
            temp: workspace.resolve(settings.temp()),
            writable_roots: settings
                .writable_roots
                .iter()
                .map(|root| workspace.resolve(root))
                .collect(),
            protected: own.chain(given).collect(),
            caches: Caches::new(workspace, settings),
        }
    }

    /// Whether the session gets an empty `/dev/shm`. It would cover a folder that lies in the real one.
    pub(super) fn own_shared_memory(&self) -> bool {
        let mut folders = self.project.iter().chain(&self.writable_roots).chain([&self.temp]);
        is_real(Path::new(SHARED_MEMORY)) && !folders.any(|path| path.starts_with(SHARED_MEMORY))
    }

    pub(super) fn layout(&self, grant: &Grant) -> Layout {
        let repositories: Vec<_> =
            self.project.iter().filter_map(|root| Repository::at(root)).collect();
        let mut project = self.project.clone();
        project.extend(repositories.iter().filter_map(|found| found.common_dir.clone()));

        let mut guarded = self.protected.clone();
        guarded.extend(repositories.iter().flat_map(Repository::protected));
        guarded.extend(["/dev", "/sys"].map(PathBuf::from));
        let mut writable = vec![self.temp.clone()];
        if grant.confinement == Confinement::ReadOnly {
            writable.retain(|temp| !project.iter().any(|root| temp.starts_with(root)));
            guarded.extend(project);
        } else {
            writable.extend(project.into_iter().chain(self.writable_roots.clone()));
            if grant.network {
                writable.extend(self.caches.prepare());
            }
        }
        if self.own_shared_memory() {
            writable.push(SHARED_MEMORY.into());
        }
        let hidden = grant.unreadable.iter().flat_map(PathPattern::existing).collect();
        let layout = Layout::new(writable, guarded, hidden);
        // In another user's project, root could then write nothing.
        let is_roots = |root: &&PathBuf| root.metadata().is_ok_and(|root| root.uid() == 0);
        let hides_folder = |root: &PathBuf| {
            layout.hidden.iter().any(|path| path.starts_with(root) && path.is_dir())
        };
        Layout { modes_bind_root: self.project.iter().filter(is_roots).any(hides_folder), ..layout }
    }
}

impl Layout {
    fn new(writable: Vec<PathBuf>, guarded: Vec<PathBuf>, hidden: Vec<PathBuf>) -> Self {
        let real = |path: &PathBuf| path.canonicalize().ok();
        let writable = writable.into_iter().filter(|path| is_real(path));
        let mut wanted: BTreeMap<_, _> = writable.map(|path| (path, Access::Writable)).collect();
        wanted.extend(guarded.iter().filter_map(real).map(|path| (path, Access::ReadOnly)));

        let mut layout = Self::default();
        for (path, access) in wanted {
            if layout.access(&path) != access {
                layout.layers.insert(path, access);
            }
        }
        layout.hidden = hidden.iter().filter_map(real).collect();
        layout.hidden.sort();
        layout.hidden.dedup_by(|inner, outer| inner.starts_with(outer));

        let named = guarded.iter().chain(&hidden).filter(|path| path.symlink_metadata().is_ok());
        let ways = named.chain(layout.layers.keys()).chain(&layout.hidden);
        let steps: BTreeSet<_> = ways.flat_map(|path| path.ancestors()).collect();
        layout.pinned = (steps.into_iter())
            .filter_map(|step| Some(step.parent()?.canonicalize().ok()?.join(step.file_name()?)))
            .filter(|step| {
                step.parent().is_some_and(|folder| layout.access(folder) == Access::Writable)
            })
            // These are mounted on anyway.
            .filter(|step| {
                !layout.layers.contains_key(step) && layout.hidden.binary_search(step).is_err()
            })
            .collect();
        layout
    }

    pub(super) fn access(&self, path: &Path) -> Access {
        let nearest = path.ancestors().find_map(|folder| self.layers.get(folder));
        nearest.copied().unwrap_or(Access::ReadOnly)
    }

    pub(super) fn writable(&self) -> impl Iterator<Item = &PathBuf> {
        self.layers.iter().filter(|(_, access)| **access == Access::Writable).map(|(path, _)| path)
    }
}

/// It exists, and no link is on the way to it.
fn is_real(path: &Path) -> bool {
    path.canonicalize().is_ok_and(|real| real == path)
}
