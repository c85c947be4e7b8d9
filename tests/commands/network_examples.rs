//! The example policies that talk to a service, each against a stand-in that the test starts.

use serde_json::json;
use toolcell_harness::{Folder, assert_contains, outside};

use crate::http;
use crate::support::*;

/// The example, with its program's bare name replaced by the path of the installed one.
fn example_with(name: &str, program: &str) -> Folder {
    let folder = example(name);
    let policy = std::fs::read_to_string(folder.path("policy.toml")).unwrap();
    folder.write("policy.toml", policy.replace(&format!("{name:?}, "), &format!("{program:?}, ")));
    folder
}

fn kubernetes(path: &str, query: &str) -> Option<String> {
    let pod = json!({
        "kind": "Pod", "apiVersion": "v1",
        "metadata": {"name": "shop-1", "namespace": "web"},
        "spec": {"containers": [{"name": "shop", "image": "shop:2"}]},
        "status": {"phase": "Running"},
    });
    let pods = json!({"name": "pods", "singularName": "pod", "namespaced": true, "kind": "Pod", "verbs": ["get", "list"]});
    let body = match path {
        "/api" => json!({"kind": "APIVersions", "versions": ["v1"]}),
        "/apis" => json!({"kind": "APIGroupList", "apiVersion": "v1", "groups": []}),
        "/api/v1" => json!({"kind": "APIResourceList", "groupVersion": "v1", "resources": [pods]}),
        "/api/v1/namespaces/web/pods" => {
            json!({"kind": "PodList", "apiVersion": "v1", "items": [pod]})
        }
        "/api/v1/namespaces/web/pods/shop-1" => pod,
        "/api/v1/namespaces/web/pods/shop-1/log" => return Some(format!("log for {query}\n")),
        "/api/v1/namespaces/web/events" => {
            json!({"kind": "EventList", "apiVersion": "v1", "items": []})
        }
        _ => return None,
    };
    Some(body.to_string())
}

#[test]
#[ignore = "needs kubectl"]
fn kubectl() {
    let folder = example_with("kubectl", &outside("TOOLCELL_TEST_KUBECTL"));
    let server = format!("http://127.0.0.1:{}", http::on_loopback(kubernetes));
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": {"server": server}}],
        "contexts": [{"name": "test", "context": {"cluster": "test"}}],
    });
    let config = folder.write("kubeconfig", config.to_string());
    let mut mcp = serve_example(&folder, &[("KUBECONFIG", &config)]);

    let names = mcp.call("pods", json!({"namespace": "web", "select": ".items[].metadata.name"}));
    assert_eq!(names.output(), "\"shop-1\"\n");
    assert_contains(
        mcp.call("pods", json!({"namespace": "web"})).output(),
        "\"phase\": \"Running\"",
    );
    let logs = mcp.call("logs", json!({"namespace": "web", "pod": "shop-1", "lines": 7}));
    assert_contains(logs.output(), "tailLines=7");
    let description = mcp.call("describe", json!({"namespace": "web", "name": "shop-1"}));
    assert_contains(description.output(), "shop:2");
    assert_contains(
        &mcp.call("pods", json!({"namespace": "kube-system"})).error(),
        "must be one of",
    );
}

#[test]
#[ignore = "needs aws"]
fn aws() {
    let folder = example_with("aws", "/usr/bin/aws");
    let port = http::on_loopback(|path, query| {
        let listing =
            "<ListBucketResult><Contents><Key>may/a.csv</Key></Contents></ListBucketResult>";
        (path == "/reports" && query.contains("prefix=may")).then(|| listing.into())
    });
    let config =
        "[default]\nregion = us-east-1\naws_access_key_id = test\naws_secret_access_key = test\n";
    let (config, endpoint) = (folder.write("config", config), format!("http://127.0.0.1:{port}"));
    let env = [("AWS_CONFIG_FILE", config.as_str()), ("S3_ENDPOINT", &endpoint)];
    let mut mcp = serve_example(&folder, &env);

    let keys = mcp.call(
        "s3_objects",
        json!({"bucket": "reports", "prefix": "may", "select": ".Contents[].Key"}),
    );
    assert_eq!(keys.output(), "\"may/a.csv\"\n");
    let from_file = json!({"bucket": "reports", "prefix": format!("file://{config}")});
    assert_contains(&mcp.call("s3_objects", from_file).error(), "`prefix` must match");
}

fn docker_engine(path: &str, query: &str) -> Option<String> {
    let body = match path.split_once("/containers/").map_or(path, |(_, rest)| rest) {
        "/_ping" => return Some(String::new()),
        "json" => {
            json!([{"Id": "1", "Names": ["/shop"], "Image": "shop:2", "Status": "Up 2 hours"}])
        }
        "shop/json" => json!({
            "Id": "shop", "State": {"Status": "running"},
            "Config": {"Tty": true, "Env": ["TOKEN=SECRET"]},
        }),
        "shop/logs" => return Some(format!("log for {query}\n")),
        _ => return None,
    };
    Some(body.to_string())
}

#[test]
#[ignore = "needs docker"]
fn docker() {
    let folder = example_with("docker", &outside("TOOLCELL_TEST_DOCKER"));
    let socket = folder.path("engine.sock");
    http::on_socket(&socket, docker_engine);
    let mut mcp = serve_example(&folder, &[("DOCKER_SOCKET", &socket)]);

    assert_eq!(mcp.call("docker_ps", json!({"all": true})).output(), "shop\tshop:2\tUp 2 hours\n");
    assert_contains(
        mcp.call("docker_logs", json!({"container": "shop", "lines": 7})).output(),
        "tail=7",
    );
    let status =
        mcp.call("docker_inspect", json!({"container": "shop", "select": ".State.Status"}));
    assert_eq!(status.output(), "\"running\"\n");
    let whole = mcp.call("docker_inspect", json!({"container": "shop"}));
    assert!(whole.output().contains("Tty") && !whole.output().contains("SECRET"), "{whole:?}");
}
