<?xml version="1.0" encoding="UTF-8"?>
<!-- Only names the jars: the scenario runs from its source. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tessera.test</groupId>
  <artifactId>hbase-scenario</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>com.google.cloud.bigtable</groupId>
      <artifactId>bigtable-hbase-2.x-hadoop</artifactId>
      <version>2.15.6</version>
    </dependency>
  </dependencies>
</project>
