"""`oloproof project-key`."""

from oloproof_flows.cli import options
from oloproof_flows.cli.output import reporting_errors, say
lazy from oloproof_core.push.setup import PROJECT_KEY, shareable_key
lazy from oloproof_core.store.lookup import open_store, project_name, read_config


def project_key(config: options.Config = options.DEFAULT_CONFIG) -> None:
    """Print the secret key of this machine's pushes, so that another machine can use it."""
    with reporting_errors():
        source = read_config(config)
        with open_store(source) as store:
            print(shareable_key(store, project_name(source)))
        say(f"Set {PROJECT_KEY} to this wherever else this project is pushed. Keep it secret.")
