// Tables come from the connector's own DDL. With its BOOLEAN "Deleted", Meadow itself cannot delete (foxhound writes `= 1`); INT_DELETED=1 mends that.
const env = process.env;
const PostgreSQL = { Server: '127.0.0.1', Port: Number(env.DB_PORT), User: env.DB_USER, Password: '', Database: env.DB ?? 'postgres' };
require('../serve4.js')(require, 'PostgreSQL', { PostgreSQL }, async (fable, model) => {
  const pg = fable.addAndInstantiateServiceType('MeadowPostgreSQLProvider', require('meadow-connection-postgresql'));
  pg.connect();
  pg.pool.on('error', () => {}); // Or a database restart ends the process.
  for (const { entity, unique, table } of model) {
    let ddl = pg.generateCreateTableStatement(table);
    if (env.INT_DELETED) ddl = ddl.replace('"Deleted" BOOLEAN NOT NULL DEFAULT false', '"Deleted" SMALLINT NOT NULL DEFAULT 0');
    await pg.pool.query(ddl);
    for (const column of unique) await pg.pool.query(`CREATE UNIQUE INDEX IF NOT EXISTS "${entity}_${column}" ON "${entity}" ("${column}")`);
  }
  if (env.INT_DELETED) for (const one of model) if ('Deleted' in one.package.DefaultObject) one.package.DefaultObject.Deleted = 0;
});
