//! The jq tools, called through MCP on the real programs.

mod data;
mod differential;
mod files;
mod filters;
mod large;
mod shape;
mod streams;

use serde_json::{Value, json};
use toolcell_harness::{Folder, Mcp, Reply, outside};

#[derive(Clone, Copy, PartialEq)]
enum Engine {
    Embedded,
    Jq18,
    System,
}

impl Engine {
    fn program(self) -> Option<String> {
        match self {
            Self::Embedded => None,
            Self::Jq18 => Some(outside("TOOLCELL_TEST_JQ")),
            Self::System => Some("/usr/bin/jq".into()),
        }
    }
}

/// Makes each case, a function of an [`Engine`], a test on every engine.
macro_rules! on_every_engine {
    ($($case:ident),* $(,)?) => {
        mod embedded {
            $(#[test] fn $case() { super::$case(crate::Engine::Embedded) })*
        }
        mod host_1_8 {
            $(#[test] #[ignore = "needs jq 1.8"] fn $case() { super::$case(crate::Engine::Jq18) })*
        }
        mod host_system {
            $(#[test] #[ignore = "needs /usr/bin/jq, 1.6 or later"] fn $case() { super::$case(crate::Engine::System) })*
        }
    };
}
use on_every_engine;

/// The jq bundle on one engine, with the folder `data` as its root.
struct Server {
    mcp: Mcp,
    folder: Folder,
}

impl Server {
    fn start(engine: Engine) -> Self {
        Self::with_policy(engine, "")
    }

    /// Every process of the server has `CANARY` in its environment.
    fn with_policy(engine: Engine, more: &str) -> Self {
        let folder = Folder::new();
        folder.mkdir("data");
        let jq =
            engine.program().map(|path| format!("[jq]\nprogram = {path:?}\n")).unwrap_or_default();
        let policy = folder
            .write_policy(&format!("{jq}[bundles.jq]\n[roots.data]\npath = \"data\"\n{more}"));
        let mut command = folder.command("toolcell", &["serve", "--policy", &policy]);
        Self { mcp: Mcp::connect(command.env("CANARY", "sung")), folder }
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        self.folder.write(&format!("data/{name}"), content)
    }

    /// Calls `jq_filter`, compact unless the arguments say otherwise.
    fn jq(&mut self, filter: &str, mut arguments: Value) -> Reply {
        arguments["filter_expr"] = filter.into();
        arguments.as_object_mut().expect("an object").entry("compact").or_insert(true.into());
        self.mcp.call("jq_filter", arguments)
    }

    fn on_text(&mut self, filter: &str, input: &str) -> Reply {
        self.jq(filter, json!({"json_input": input}))
    }

    fn on_files(&mut self, filter: &str, files: &[&str]) -> Reply {
        self.jq(filter, json!({"files": files}))
    }
}
