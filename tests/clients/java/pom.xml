<?xml version="1.0" encoding="UTF-8"?>
<!-- Only names the jars: the scenario runs from its source. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tessera.test</groupId>
  <artifactId>java-scenario</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>com.google.cloud</groupId>
      <artifactId>google-cloud-bigtable</artifactId>
      <version>2.83.0</version>
    </dependency>
  </dependencies>
</project>
