from alembic import context

from oloproof_core.store.schema import VERSION
from oloproof_core.store.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    version_table=VERSION.name,
    render_as_batch=True,
)
context.run_migrations()
