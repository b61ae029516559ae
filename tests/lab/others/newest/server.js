// 4.0.15, with a create that behaves as it does from meadow 2.0.37. It makes room for itself by overwriting the GUID or
// unique value of any deleted row that it clashes with, and checks no GUID on a table without Deleted.
const { createHash } = require('crypto');
const model = require('../model.js');
const MySQL = { Server: '127.0.0.1', Port: Number(process.env.DB_PORT), User: 'root', Password: '', Database: process.env.DB };

async function makeRoom(pool, entity, record) {
  const { unique } = model().find((one) => one.entity === entity);
  for (const column of new Set([`GUID${entity}`, ...unique].filter((name) => record[name]))) {
    const [rows] = await pool.query('SELECT ?? AS id, ?? AS value FROM ?? WHERE Deleted AND ?? = ?', [`ID${entity}`, column, entity, column, record[column]]);
    for (const { id, value } of rows) {
      const mark = `__mdsd_${createHash('sha1').update(`${id}:${column}:${value}`).digest('hex').slice(0, 16)}`;
      await pool.query('UPDATE ?? SET ?? = ? WHERE ?? = ?', [entity, column, mark, `ID${entity}`, id]);
    }
  }
}

function changeCreate(dal, fable) {
  const [create, read, guid] = [dal.doCreate.bind(dal), dal.provider.Read, dal.defaultGUIdentifier];
  if (dal.schema.some((column) => column.Type === 'Deleted')) {
    dal.doCreate = (query, done) => {
      const proceed = () => create(query, done);
      makeRoom(fable.MeadowMySQLProvider.pool.promise(), dal.scope, query.query.records[0]).then(proceed, proceed);
    };
    return;
  }
  dal.provider.Read = (query, done) => {
    const checksGuid = query.parameters.query.disableDeleteTracking && query.parameters.filter?.[0]?.Column === guid;
    if (!checksGuid) return read(query, done);
    query.result.value = [];
    return done();
  };
}

require('../serve4.js')(require, 'MySQL', { MySQL }, async (fable, tables) => {
  fable.addAndInstantiateServiceType('MeadowMySQLProvider', require('meadow-connection-mysql')).connect();
  const pool = fable.MeadowMySQLProvider.pool.promise();
  for (const one of tables) await pool.query(model.mysqlTable(one));
  await pool.query("ALTER TABLE Coupon MODIFY Code CHAR(32) NOT NULL DEFAULT ''"); // The mark has 23 characters.
}, changeCreate);
