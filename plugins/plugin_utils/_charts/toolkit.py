"""The operator's container toolkit: where it finds containerd, and what it may do to it."""

from __future__ import annotations

from ...module_utils._common.codes import charts as codes
from ...module_utils._common.shown_values import ACCEPT_VARIABLE
from ...module_utils._common.value_tree import Values, environment, get
from .builder import ValuesBuilder

_PATHS = ("CONTAINERD_SOCKET", "CONTAINERD_CONFIG")
_TEMPLATE_SUFFIXES = (".tmpl", ".tpl", ".j2")
# The operator sets these after it has applied toolkit.env (controllers/object_controls.go).
_OVERWRITTEN = {"RUNTIME_SOCKET": "CONTAINERD_SOCKET", "RUNTIME_CONFIG": "CONTAINERD_CONFIG"}
# What the toolkit's Go flags read as false.
_FALSE = ("false", "f", "0")


def derive_toolkit(builder: ValuesBuilder) -> None:
    builder.switch("toolkit.enabled", builder.wanted.toolkit is not None, "container toolkit")
    builder.fix("cdi.enabled", True, "without CDI the operator makes nvidia the default runtime")
    toolkit = builder.wanted.toolkit
    if toolkit is None:
        return
    variables = _live_paths(builder)
    if builder.version < (25, 10):
        # Later operators do this themselves when CDI is on.
        variables["NVIDIA_RUNTIME_SET_AS_DEFAULT" if toolkit.is_crio else "CONTAINERD_SET_AS_DEFAULT"] = "false"
        if toolkit.needs_drop_ins:
            message = f"{builder.title} cannot install its toolkit here: {toolkit.needs_drop_ins}."
            builder.refuse(codes.CHART_FEATURE_MISSING, message, "Use chart 25.10 or later.")
    elif toolkit.config_source:
        variables["RUNTIME_CONFIG_SOURCE"] = f"file={toolkit.config_source}"
    if builder.wanted.strict_toolkit and not needs_variable(builder, builder.user):
        variables[ACCEPT_VARIABLE] = "false"
    builder.set("toolkit.env", [{"name": name, "value": value} for name, value in variables.items()])


def needs_variable(builder: ValuesBuilder, values: Values) -> str | None:
    """All of the operator's own pods that use GPUs are privileged."""
    if builder.wanted.device_list_strategy == "envvar":
        return "operator_handoff_device_list_strategy"
    if builder.gpu_cluster:
        return None
    if builder.version < (25, 10):
        return "the device plugin of an operator before 25.10"
    if not all(name.startswith("cdi") for name in _list_strategies(values)):
        return "DEVICE_LIST_STRATEGY in devicePlugin.env"
    is_open = str(environment(values, "toolkit.env").get(ACCEPT_VARIABLE, "false")).lower() not in _FALSE
    return f"{ACCEPT_VARIABLE} in toolkit.env" if is_open else None


def _list_strategies(values: Values) -> list[str]:
    return str(environment(values, "devicePlugin.env").get("DEVICE_LIST_STRATEGY", "cdi-cri")).split(",")


def check_toolkit(builder: ValuesBuilder, values: Values) -> None:
    if builder.wanted.strict_hosts and not any(name.startswith("cdi") for name in _list_strategies(values)):
        builder.refuse(
            codes.VALUES_CONFLICT,
            f"The toolkit of {builder.wanted.strict_hosts[0]} ignores NVIDIA_VISIBLE_DEVICES in unprivileged pods, so "
            "under your DEVICE_LIST_STRATEGY they would get none of the GPUs that they are given.",
            "Remove it from devicePlugin.env.",
        )
    variables = environment(values, "toolkit.env")
    if builder.wanted.toolkit:
        _check_paths(builder, variables)
        _check_ignored(builder, variables, get(values, "operator.runtimeClass", "nvidia"))
        _check_default_runtime(builder, variables)
    elif get(values, "cdi.nriPluginEnabled"):
        builder.refuse(
            codes.VALUES_CONFLICT,
            "cdi.nriPluginEnabled needs the operator's toolkit, and the nodes have their own.",
            "Remove it from your values.",
        )
    elif variables:
        builder.warn(
            codes.VALUES_KEY_IGNORED, "toolkit.env has no effect: the nodes have their own toolkit.", "Remove it."
        )


def _live_paths(builder: ValuesBuilder) -> dict[str, str]:
    toolkit = builder.wanted.toolkit
    if toolkit is None or toolkit.is_crio:
        return {}
    return dict(zip(_PATHS, (toolkit.socket.removeprefix("unix://"), toolkit.config_path)))


def _check_paths(builder: ValuesBuilder, variables: Values) -> None:
    live = _live_paths(builder)
    for name in (*_PATHS, "RUNTIME_DROP_IN_CONFIG"):
        path = str(variables.get(name))
        if path.endswith(_TEMPLATE_SUFFIXES):
            builder.refuse(
                codes.VALUES_TOOLKIT_PATH,
                f"{name} names a template. The toolkit cannot parse one, and where there is none its output "
                "becomes the whole template, after which containerd does not survive a restart.",
                "Leave it out of toolkit.env: the path is taken from the running containerd.",
            )
        elif name in live and path != live[name]:
            builder.refuse(
                codes.VALUES_TOOLKIT_PATH,
                f"Your values change {name} from {live[name]}, which is what the kubelet's containerd uses. "
                "A wrong path mounts cleanly and fails later.",
                "Leave it out of toolkit.env.",
            )
        elif name in variables and not path.startswith("/"):
            builder.refuse(codes.VALUES_TOOLKIT_PATH, f"{name} is not an absolute path.", "Name the file on the node.")


def _check_ignored(builder: ValuesBuilder, variables: Values, runtime_class: str) -> None:
    remedies = {name: f"Remove it: {used} is set from the nodes." for name, used in _OVERWRITTEN.items()}
    if variables.get("CONTAINERD_RUNTIME_CLASS") != runtime_class:
        remedies["CONTAINERD_RUNTIME_CLASS"] = "Use operator.runtimeClass."
    if builder.version < (25, 10):
        remedies["RUNTIME_DROP_IN_CONFIG"] = "Remove it: drop-in files came with 25.10."
    for name, remedy in remedies.items():
        if name in variables:
            builder.warn(codes.VALUES_KEY_IGNORED, f"{name} in toolkit.env has no effect in {builder.title}.", remedy)


def _check_default_runtime(builder: ValuesBuilder, variables: Values) -> None:
    for name in ("NVIDIA_RUNTIME_SET_AS_DEFAULT", "CONTAINERD_SET_AS_DEFAULT"):
        if str(variables.get(name, "false")).lower() in _FALSE:
            continue
        if name == "CONTAINERD_SET_AS_DEFAULT" and builder.version >= (25, 10):
            builder.warn(
                codes.VALUES_KEY_IGNORED,
                f"{name} in toolkit.env has no effect in {builder.title}: with CDI on, runc stays the default.",
                "Remove it. Pods get their GPUs through CDI.",
            )
        else:
            builder.refuse(
                codes.VALUES_CONFLICT,
                f"{name} would make nvidia the default runtime, under which any pod can take GPUs past the allocator.",
                "Remove it from toolkit.env.",
            )
