//! A real kube-apiserver and etcd on loopback. All tests share one, so each keeps to namespaces and groups of its own.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::OnceLock;

use crate::sandbox::{Run, Sandbox, repository_root};

pub struct ApiServer {
    /// Its current context `admin` may do anything, and `nobody` only what RBAC gives to the user `nobody`.
    pub kubeconfig: PathBuf,
    pub url: String,
    /// It stops the servers when its standard input closes, which is when this process ends, however that happens.
    _script: Child,
}

impl ApiServer {
    /// For tests marked `#[ignore = "needs kube-apiserver"]`.
    pub fn shared() -> &'static Self {
        static SERVER: OnceLock<Option<ApiServer>> = OnceLock::new();
        SERVER
            .get_or_init(Self::start)
            .as_ref()
            .expect("scripts/api-server needs etcd, kube-apiserver and kubectl")
    }

    /// Starts a server for one test alone, which may then break it.
    #[allow(clippy::zombie_processes)]
    pub fn start() -> Option<Self> {
        let port = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .port();
        let mut script = Command::new(repository_root().join("scripts/api-server"));
        let mut script = script
            .arg(port.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let kubeconfig = BufReader::new(script.stdout.take().unwrap()).lines().next();
        let url = format!("https://127.0.0.1:{port}");
        kubeconfig.map(|path| Self {
            kubeconfig: path.unwrap().into(),
            url,
            _script: script,
        })
    }

    /// Makes this the default cluster of every command in a sandbox.
    pub fn serve(&self, sandbox: &mut Sandbox) {
        sandbox.env.insert(
            "KUBECONFIG".into(),
            self.kubeconfig.to_str().unwrap().into(),
        );
    }

    /// Runs kubectl as `admin`, with `input` on its standard input.
    pub fn kubectl(&self, arguments: &[&str], input: &str) -> Run {
        let mut command = Command::new("kubectl");
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("KUBECACHEDIR", self.kubeconfig.with_file_name("cache"));
        command
            .args(arguments)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        // kubectl prints while it reads, so a large input would fill both pipes.
        std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input.as_bytes()).unwrap());
            child.wait_with_output().unwrap().into()
        })
    }

    #[track_caller]
    pub fn apply(&self, manifests: &str) {
        self.kubectl(
            &[
                "apply",
                "--server-side",
                "--force-conflicts",
                "--validate=false",
                "-f",
                "-",
            ],
            manifests,
        )
        .succeeds();
    }
}
