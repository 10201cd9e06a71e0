//! Names for servers' tools that every provider takes, and that no two tools share.

use std::collections::HashSet;

const MAX_LENGTH: usize = 64;
const DIGEST_LENGTH: usize = "_12345678".len();

/// One name for each `(server, tool)`. A name that is legal as it stands is never given to another
/// tool, so that a rule for `files_list` cannot come to allow `files.list`.
pub(super) fn assign(tools: &[(&str, &str)]) -> Vec<String> {
    let written: Vec<_> =
        tools.iter().map(|(server, tool)| format!("mcp__{server}__{tool}")).collect();
    let mut taken = HashSet::new();
    let name = |((server, tool), whole): (&(&str, &str), &String)| {
        let legal = whole.replace(|c: char| !c.is_ascii_alphanumeric() && c != '-', "_");
        let anothers = legal != *whole && written.contains(&legal);
        // Rules ignore letter case.
        if legal.len() <= MAX_LENGTH && !anothers && taken.insert(legal.to_lowercase()) {
            return legal;
        }
        let digest = xxhash_rust::xxh3::xxh3_64(format!("{server}\0{tool}").as_bytes()) as u32;
        format!("{}_{digest:08x}", &legal[..legal.len().min(MAX_LENGTH - DIGEST_LENGTH)])
    };
    tools.iter().zip(&written).map(name).collect()
}
