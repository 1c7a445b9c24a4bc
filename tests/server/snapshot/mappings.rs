//! Whatever a request does to mappings, the restore is exact. The worker compares all its memory
//! after each one, and ends at any difference.

use test_support::{Endpoint, Server, json};

use super::{fallbacks, one_worker};

struct Scene {
    server: Server,
    pid: u64,
    actions: Vec<String>,
    /// Actions that must be a request's last.
    endings: Vec<String>,
}

impl Scene {
    /// The kernel refuses the worker the `refused` system calls.
    fn start(refused: &[libc::c_long]) -> Self {
        let refused: Vec<_> = refused.iter().map(ToString::to_string).collect();
        let server = one_worker()
            .ini("ffi.enable = 1")
            .env("REFUSED", refused.join(" "))
            .env("SYS_mmap", libc::SYS_mmap.to_string())
            .env("SYS_munmap", libc::SYS_munmap.to_string())
            .env("SYS_madvise", libc::SYS_madvise.to_string())
            .bootstrap(include_str!("../../fixtures/snapshot/mappings.php"))
            .start();
        let answer = server.get("/").assert_status(200).json();
        let (pid, actions, endings) = serde_json::from_value(answer).unwrap();
        Self {
            server,
            pid,
            actions,
            endings,
        }
    }

    /// Each action by itself, and then mixtures, with the seeds for their choice of pages.
    fn requests(&self) -> Vec<(u32, Vec<&str>)> {
        let (mut rng, mut requests) = (fastrand::Rng::with_seed(1), Vec::new());
        for action in self.actions.iter().chain(&self.endings) {
            // The second time, the same pages are written, so the action itself is all that is new.
            let alone = (rng.u32(..), vec![action.as_str()]);
            requests.extend([alone.clone(), alone]);
            requests.push((rng.u32(..), vec!["write a new page", action]));
        }
        for _ in 0..50 {
            let mut mixture = Vec::new();
            for (names, most) in [(&self.actions, 5), (&self.endings, 1)] {
                let count = rng.usize(..=most);
                mixture.extend((0..count).map(|_| rng.choice(names).unwrap().as_str()));
            }
            requests.push((rng.u32(..), mixture));
        }
        requests
    }

    fn check(&self) {
        let mut previous = None;
        for (seed, actions) in self.requests().into_iter().chain([(0, Vec::new())]) {
            let request = self.server.request(&format!("/?seed={seed}"));
            let answer = request.body(json!(actions).to_string()).send();
            let pid = answer.assert_status(200).json()[0].as_u64();
            assert_eq!(pid, Some(self.pid), "the worker ended after {previous:?}");
            previous = Some((seed, actions));
        }
        assert_eq!(fallbacks(&self.server), []);
    }
}

#[test]
fn each_change_to_mappings_is_undone() {
    Scene::start(&[]).check();
}

/// As before Linux 6.11.
#[test]
fn also_where_the_kernel_answers_no_query_about_a_mapping() {
    Scene::start(&[libc::SYS_ioctl]).check();
}

/// As where there is swap, or the kernel counts in batches.
#[test]
fn also_where_the_count_of_pages_is_of_no_use() {
    Scene::start(&[libc::SYS_sysinfo]).check();
}
