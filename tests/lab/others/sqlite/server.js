// Tables come from the connector's own DDL. Order is left out: neither that DDL nor foxhound quotes the name.
require('../serve4.js')(require, 'SQLite', { SQLite: { SQLiteFilePath: process.env.DB } }, async (fable, model) => {
  const sqlite = fable.addAndInstantiateServiceType('MeadowSQLiteProvider', require('meadow-connection-sqlite'));
  await new Promise((done) => sqlite.connectAsync(done));
  sqlite.db.pragma('busy_timeout = 20'); // Or each statement would stop the server for 5 s while a test holds the lock.
  sqlite.db.pragma('synchronous = OFF');
  for (const { entity, unique, table } of model.filter((one) => one.entity !== 'Order')) {
    sqlite.db.exec(sqlite.generateCreateTableStatement(table));
    for (const column of unique) sqlite.db.exec(`CREATE UNIQUE INDEX IF NOT EXISTS ${entity}_${column} ON ${entity} (${column})`);
  }
});
