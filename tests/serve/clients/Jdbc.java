// Prints what PostgreSQL's JDBC driver gets from the server at a URL.
import java.sql.*;
import java.time.OffsetDateTime;

public class Jdbc {
    static void print(ResultSet rows, String... columns) throws SQLException {
        StringBuilder line = new StringBuilder();
        while (rows.next())
            for (String column : columns) line.append(rows.getObject(column)).append(' ');
        System.out.println(line.toString().trim());
    }

    public static void main(String[] arguments) throws Exception {
        try (Connection db = DriverManager.getConnection(arguments[0], "ada", System.getenv("PGPASSWORD"))) {
            DatabaseMetaData lake = db.getMetaData();
            print(lake.getCatalogs(), "TABLE_CAT");
            print(lake.getSchemas(null, "pl%"), "TABLE_SCHEM");
            print(lake.getTables(null, "plant", "%", new String[] {"TABLE", "VIEW"}), "TABLE_NAME", "TABLE_TYPE", "REMARKS");
            print(lake.getColumns(null, "plant", "sensor", "%e%e%"), "COLUMN_NAME", "TYPE_NAME", "IS_NULLABLE");
            print(lake.getPrimaryKeys(null, "plant", "sensor"), "COLUMN_NAME");
            print(lake.getImportedKeys(null, "plant", "sensor"), "FKCOLUMN_NAME");
            print(lake.getIndexInfo(null, "plant", "sensor", false, true), "INDEX_NAME");
            System.out.println(lake.getTypeInfo().next() + " " + lake.getSQLKeywords().isEmpty() + " "
                + db.getSchema() + " " + db.getTransactionIsolation() + " " + db.isValid(60));

            db.setAutoCommit(false);
            OffsetDateTime start = OffsetDateTime.parse("2024-05-02T12:00:00Z");
            PreparedStatement insert = db.prepareStatement("INSERT INTO sensor (ts, device, value, ok, raw) VALUES (?, ?, ?, ?, ?)");
            for (int i = 0; i < 10; i++) {
                insert.setTimestamp(1, Timestamp.from(start.plusMinutes(i).toInstant()));
                insert.setString(2, "jdbc");
                insert.setDouble(3, i);
                insert.setBoolean(4, true);
                insert.setBytes(5, new byte[] {(byte) i});
                insert.addBatch();
            }
            System.out.println(java.util.Arrays.stream(insert.executeBatch()).sum());
            db.commit();

            // From its fifth run the driver prepares a statement, and then asks for binary.
            PreparedStatement select = db.prepareStatement("SELECT ts, value, raw FROM sensor WHERE device = ? AND ts >= ? ORDER BY ts");
            select.setFetchSize(3);
            for (int run = 0; run < 7; run++) {
                select.setString(1, "jdbc");
                select.setObject(2, start.plusMinutes(run));
                ResultSet rows = select.executeQuery();
                double sum = 0;
                while (rows.next()) {
                    if (!rows.getObject(1, OffsetDateTime.class).equals(start.plusMinutes(rows.getBytes(3)[0])))
                        throw new AssertionError(rows.getString(1));
                    sum += rows.getDouble(2);
                }
                System.out.print(sum + " ");
            }
            System.out.println(select.getMetaData().getColumnTypeName(1));
        }
    }
}
