//! The manifests in `docs/kubernetes/`.

use std::net::SocketAddr;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use k8s_openapi::api::core::v1::{Container, PodSpec, Probe, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use k8s_openapi::serde::{Serialize, de::DeserializeOwned};
use test_support::{Endpoint, Signal, Value, wait_until};

use super::{Environment, assert_passes_config_check, longest_shutdown, shipped, start_with};

/// The API types drop fields that they do not know, so the value has to survive a round trip.
fn parse<T: DeserializeOwned + Serialize>(yaml: &str) -> Result<T, String> {
    let written: Value = serde_norway::from_str(yaml).map_err(|error| error.to_string())?;
    let typed = T::deserialize(&written).map_err(|error| error.to_string())?;
    match serde_json::to_value(&typed).unwrap() {
        understood if understood == written => Ok(typed),
        understood => Err(format!("only this was understood: {understood:#}")),
    }
}

fn manifest<T: DeserializeOwned + Serialize>(name: &str) -> T {
    parse(&shipped(&format!("docs/kubernetes/{name}.yaml")))
        .unwrap_or_else(|problem| panic!("{name}: {problem}"))
}

fn pod() -> PodSpec {
    let deployment: Deployment = manifest("deployment");
    deployment.spec.unwrap().template.spec.unwrap()
}

fn container() -> Container {
    pod().containers.remove(0)
}

fn environment() -> Environment {
    (container().env.unwrap().into_iter())
        .map(|variable| (variable.name, variable.value.unwrap()))
        .collect()
}

/// Checks that a port of the container is where `variable` makes the server listen.
#[track_caller]
fn assert_reaches(port: &IntOrString, variable: &str) {
    let number = match port {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => {
            let mut ports = container().ports.unwrap().into_iter();
            let port = ports.find(|port| port.name.as_ref() == Some(name));
            port.expect("the port is declared").container_port
        }
    };
    let addr: SocketAddr = environment()[variable].parse().unwrap();
    assert_eq!(number, i32::from(addr.port()));
    assert!(addr.ip().is_unspecified(), "{variable} hides in the pod");
}

#[test]
fn a_misspelt_field_or_a_wrong_type_is_caught() {
    let yaml = shipped("docs/kubernetes/deployment.yaml");
    assert!(parse::<Deployment>(&yaml).is_ok());
    assert!(parse::<Deployment>(&yaml.replace("periodSeconds", "periodSecond")).is_err());
    assert!(parse::<Deployment>(&yaml.replace("\"25\"", "25")).is_err());
    assert!(parse::<Deployment>(&yaml.replace("apps/v1", "apps/v2")).is_err());
}

#[test]
fn every_manifest_refers_to_the_deployment() {
    let deployment: Deployment = manifest("deployment");
    let spec = deployment.spec.unwrap();
    let pod = spec.template.metadata.unwrap();
    assert!(pod.labels.is_some());
    assert_eq!(spec.selector.match_labels, pod.labels);

    let service = manifest::<Service>("service").spec.unwrap();
    assert_eq!(service.selector, pod.labels);
    for port in service.ports.unwrap() {
        assert_reaches(&port.target_port.unwrap(), "LISTEN_ADDR");
    }
    let scraped = pod.annotations.unwrap()["prometheus.io/port"].parse();
    assert_reaches(&IntOrString::Int(scraped.unwrap()), "INTERNAL_ADDR");

    let budget: PodDisruptionBudget = manifest("disruption-budget");
    assert_eq!(budget.spec.unwrap().selector, Some(spec.selector));

    let autoscaler: HorizontalPodAutoscaler = manifest("autoscaler");
    let target = autoscaler.spec.unwrap().scale_target_ref;
    assert_eq!(target.kind, "Deployment");
    assert_eq!(Some(target.name), deployment.metadata.name);
}

#[test]
fn the_environment_is_valid() {
    assert_passes_config_check(&environment());
}

#[test]
fn the_grace_period_covers_the_delay_and_the_drain() {
    let grace = pod().termination_grace_period_seconds.unwrap();
    assert!(grace.unsigned_abs() > longest_shutdown(&environment()));
}

#[test]
fn probes_pass_and_only_readiness_fails_in_a_drain() {
    let server = start_with(&environment());
    server.site().write("index.php", "<?php echo 'hi';");
    let path = |probe: Option<Probe>| {
        let get = probe.unwrap().http_get.unwrap();
        assert_reaches(&get.port, "INTERNAL_ADDR");
        get.path.unwrap()
    };
    let container = container();
    let [startup, readiness, liveness] = [
        container.startup_probe,
        container.readiness_probe,
        container.liveness_probe,
    ]
    .map(path);
    let internal = server.internal();
    let status = |path: &String| internal.get(path).status;
    assert_eq!([&startup, &readiness, &liveness].map(status), [200; 3]);

    server.signal(Signal::SIGTERM);
    wait_until("readiness to fail", || status(&readiness) == 503);
    assert_eq!(status(&liveness), 200);
    assert_eq!(server.get("/").text(), "hi");
}

#[test]
fn a_pod_refuses_early_so_that_the_balancer_can_try_another() {
    let config = start_with(&environment()).internal().get("/config").json();
    assert_eq!(config["queue_wait_timeout_ms"], 1000);
}
